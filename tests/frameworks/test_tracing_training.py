"""Modules whose training pass is not the plain call on a batch."""

from pathlib import Path

import onnx
import pytest
import torch
from package import traincast
from torch import nn
from torch.nn import functional


class LastPositionOnly(nn.Module):
    """Like nanoGPT, it projects every position only when it has targets."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(500, 16), nn.Linear(16, 500)

    def forward(self, ids, targets=None):
        hidden = self.embed(ids)
        if targets is None:
            return self.head(hidden[:, [-1], :]), None
        logits = self.head(hidden)
        return logits, functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class TargetsAsBoxes(nn.Linear):
    def forward(self, x, targets=None):
        return super().forward(x) * (1 if targets is None else targets[0]["boxes"].sum())


class MessagePassing(nn.Linear):
    def forward(self, x, edges):
        hidden = super().forward(x)
        return torch.zeros_like(hidden).index_add(0, edges[1], hidden[edges[0]])


def test_the_pass_with_targets_is_the_one_that_counts():
    for given in {"seq_len": 32}, {"example_inputs": torch.zeros(2, 32, dtype=torch.long)}:
        assert traincast.describe(LastPositionOnly(), **given).forward_flops == 2 * 32 * 16 * 500


def test_targets_that_cannot_be_made_up_are_asked_for():
    with pytest.raises(traincast.InputError, match="takes `targets`"):
        traincast.describe(TargetsAsBoxes(4, 3), input=[4])
    inputs = {"x": torch.ones(2, 4), "targets": None}
    assert traincast.describe(TargetsAsBoxes(4, 3), example_inputs=inputs).forward_flops == 24


def test_tensors_that_do_not_follow_the_batch_take_memory():
    def memory(edges):
        inputs = torch.ones(1600, 8), torch.zeros(2, edges, dtype=torch.long)
        job = {"batch_size": 1600, "device": "A100", "precision": "fp32"}
        return traincast.estimate(MessagePassing(8, 256), example_inputs=inputs, **job).memory_bytes

    assert memory(1_000_010) - memory(10) >= 1_000_000 * 256 * 4


def test_a_sparse_gradient_holds_only_the_rows_that_were_read():
    job = {
        "seq_len": 8,
        "batch_size": 512,
        "optimizer": "sgd",
        "loss": "mse",
        "device": "A100",
        "precision": "fp32",
    }
    with torch.device("meta"):
        tables = [nn.Embedding(4_000_000, 64, sparse=sparse) for sparse in (True, False)]
    sparse, dense = (traincast.estimate(table, **job) for table in tables)
    assert dense.memory_bytes - sparse.memory_bytes >= 0.99 * 4_000_000 * 64 * 4
    assert sparse.step_s < dense.step_s / 2


def test_a_sample_may_be_one_id():
    result = traincast.describe(nn.Embedding(1000, 64), example_inputs=torch.zeros(2, dtype=torch.long))
    assert (result.params, list(result.input)) == (64000, [])


@pytest.mark.parametrize(
    ("name", "params"), [("bvlc_alexnet", 60_965_224), ("resnet50", 25_557_032), ("vgg19", 143_667_240)]
)
def test_the_onnx_packages_networks(name, params):
    assert (
        traincast.describe(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx").params
        == params
    )
