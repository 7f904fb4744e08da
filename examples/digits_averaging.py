r"""Parameter averaging on a laptop, on the 1,797 handwritten digits that scikit-learn ships.

torchrun --standalone --nproc-per-node 2 -m traincast.distributed examples/digits_averaging.py:task \
    --epochs 30
"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset
from traincast.distributed import Task


def model() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))


def task() -> Task:
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    held_out = torch.arange(len(labels)) % 3 == 0

    def evaluate(trained: nn.Module) -> dict[str, float]:
        guesses = trained(images[held_out].to(next(trained.parameters()).device)).argmax(1).cpu()
        return {"accuracy": (guesses == labels[held_out]).float().mean().item()}

    network = model()
    return Task(
        model=network,
        optimizer=torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9),
        loss=nn.CrossEntropyLoss(),
        dataset=TensorDataset(images[~held_out], labels[~held_out]),
        schedule=lambda done: 1 - done,
        evaluate=evaluate,
        job={"model": f"{__file__}:model", "input": [64], "optimizer": "momentum"},
    )
