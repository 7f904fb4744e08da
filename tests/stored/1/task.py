"""Made the checkpoint and statistics here: 2 epochs, batches of 2, frequency 2, one worker."""

import torch
from traincast.distributed import Task


def task():
    model = torch.nn.Linear(2, 1)
    torch.nn.init.constant_(model.weight, 0.5)
    torch.nn.init.zeros_(model.bias)
    data = [(torch.tensor([1.0, 2.0]), torch.tensor([3.0]))] * 8
    return Task(model, torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.5), torch.nn.MSELoss(), data)
