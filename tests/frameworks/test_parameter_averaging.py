"""ParameterAveraging on real gloo workers, against the definition worked in one process."""

import copy
import random
from unittest import mock

import package  # noqa: F401
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close
from traincast.distributed import ParameterAveraging
from workers import on_workers

OPTIMIZERS = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, lr=0.1),
    "momentum": lambda parameters: torch.optim.SGD(parameters, lr=0.05, momentum=0.9),
    "adam": lambda parameters: torch.optim.Adam(parameters, lr=0.01),
}


def network(seed, norm):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), *[nn.BatchNorm1d(6)] * norm, nn.Linear(6, 2)).double()


def batch(rank, step, size):
    values = torch.randn(
        size, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(100 * rank + step)
    )
    return values[:, :4], values[:, 4:]


def descend(model, optimizer, inputs, targets):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(inputs), targets).backward()
    optimizer.step()


def train(rank, sizes, frequency, kind, average_state, norm):
    model = network(rank, norm)
    optimizer = OPTIMIZERS[kind](model.parameters())
    averaging = ParameterAveraging(model, optimizer, frequency, average_state)
    for step, size in enumerate(sizes[rank]):
        descend(model, optimizer, *batch(rank, step, size))
        averaging.step(samples=size)
    averaging.finish()
    return model.state_dict()


def weighted_mean(tensors, weights, whole):
    mean = sum(tensor.double() * weight for tensor, weight in zip(tensors, weights, strict=True)) / sum(
        weights
    )
    return mean.round() if whole else mean


def by_definition(sizes, frequency, kind, average_state, norm):
    models = [network(0, norm) for _ in sizes]
    optimizers = [OPTIMIZERS[kind](model.parameters()) for model in models]
    for first in range(0, max(map(len, sizes)), frequency):
        shares = [own[first : first + frequency] for own in sizes]
        for rank, share in enumerate(shares):
            for step, size in enumerate(share, first):
                descend(models[rank], optimizers[rank], *batch(rank, step, size))
        active = [rank for rank, share in enumerate(shares) if share]
        weights = [sum(shares[rank]) for rank in active]
        mean = {
            name: weighted_mean(
                [models[r].state_dict()[name] for r in active], weights, not t.is_floating_point()
            )
            for name, t in models[0].state_dict().items()
        }
        state = copy.deepcopy(optimizers[active[0]].state_dict())
        for index, entries in state["state"].items():
            for key in entries:
                tensors = [optimizers[rank].state_dict()["state"][index][key] for rank in active]
                entries[key] = weighted_mean(tensors, weights, key == "step")
        for model, optimizer in zip(models, optimizers, strict=True):
            model.load_state_dict(mean)
            if average_state:
                optimizer.load_state_dict(copy.deepcopy(state))
    return models[0].state_dict()


def test_sgd_at_frequency_1_equals_one_process_on_the_joined_batch():
    sizes = [[8, 8, 3, 5], [8, 2, 9, 0], [1, 0, 4, 7]]  # an empty batch has a loss of NaN
    model = network(0, norm=False)
    optimizer = OPTIMIZERS["sgd"](model.parameters())
    for step in range(4):
        parts = [batch(rank, step, own[step]) for rank, own in enumerate(sizes)]
        descend(model, optimizer, *map(torch.cat, zip(*parts, strict=True)))
    for weights in on_workers(3, train, sizes, 1, "sgd", True, False):
        assert_close(weights, model.state_dict(), rtol=1e-12, atol=1e-12)


def train_each(rank, cases):
    return [train(rank, *case) for case in cases]


def test_any_frequency_and_any_shares_equal_the_definition():
    draw = random.Random(1)
    cases = [([[], [4] * 7, [9] * 5], 5, "adam", True, True), ([[3] * 10] * 3, 5, "momentum", True, True)]
    for _ in range(24):
        sizes = [[draw.randint(3, 9) for _ in range(draw.randint(rank == 1, 11))] for rank in range(3)]
        cases.append((sizes, draw.randint(1, 6), draw.choice(list(OPTIMIZERS)), draw.random() < 0.6, True))
    for case, *workers in zip(cases, *on_workers(3, train_each, cases), strict=True):
        assert_close(workers[0], by_definition(*case), rtol=1e-9, atol=1e-9)
        for other in workers[1:]:
            assert_close(other, workers[0], rtol=0, atol=0)


def count_exchanges(rank):
    model = network(rank, norm=True)
    optimizer = OPTIMIZERS["adam"](model.parameters())
    averaging = ParameterAveraging(model, optimizer)
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
        averaged = []
        for step in range(10):
            descend(model, optimizer, *batch(rank, step, 4))
            averaged.append(averaging.step(4))
    return averaged, all_reduce.call_count


def test_a_round_is_five_steps_and_one_exchange():
    assert on_workers(2, count_exchanges) == [(([False] * 4 + [True]) * 2, 2)] * 2


def awkward_tensors(rank):
    model = nn.Module()
    model.half_weight = nn.Parameter(torch.zeros(2, dtype=torch.float16))
    model.image = nn.Parameter(torch.zeros(1, 3, 2, 2).to(memory_format=torch.channels_last))
    model.wave = nn.Parameter(torch.zeros(1, dtype=torch.complex64))
    model.frozen = nn.Parameter(torch.full([1000], 0.1 + rank), requires_grad=False)
    model.register_buffer("mask", torch.tensor([-torch.inf, torch.finfo(torch.float32).min, 0.1]))
    model.register_buffer("least", torch.tensor(torch.inf))
    model.register_buffer("key", torch.tensor(2**60 + 1 + rank))
    model.register_buffer("flag", torch.tensor([True, False]))
    averaging = ParameterAveraging(model, frequency=1)
    with torch.no_grad():
        model.half_weight += 1000 * (rank + 1)
        model.image += torch.arange(12).view(1, 3, 2, 2) * 4 * rank
        model.wave += 4j * rank
        model.least.fill_(4 * rank)
    averaging.step(samples=[1000, 3000][rank])
    return model.state_dict(), averaging.exchange_bytes


def test_tensors_of_every_kind_come_through_exactly():
    for got, sent_bytes in on_workers(2, awkward_tensors):
        assert got["half_weight"].tolist() == [1750, 1750]
        assert got["image"].flatten().tolist() == list(range(0, 36, 3))
        assert got["wave"].item() == 3j
        assert torch.equal(got["frozen"], torch.full([1000], 0.1)) and sent_bytes < 1000
        assert torch.equal(got["mask"], torch.tensor([-torch.inf, torch.finfo(torch.float32).min, 0.1]))
        assert (got["least"].item(), got["key"].item(), got["flag"].tolist()) == (3, 2**60 + 1, [True, False])


def late_state(rank):
    model = nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    averaging = ParameterAveraging(model, optimizer, frequency=1)
    for used in [0, rank]:
        optimizer.zero_grad()
        (model[used] * 8).sum().backward()
        optimizer.step()
        averaging.step(samples=[3, 1][rank])
    return model[1].item(), optimizer.state[model[1]]["momentum_buffer"].item()


def test_state_that_appears_later_on_one_worker_is_averaged_too():
    assert on_workers(2, late_state) == [(-8 / 4, 8 / 4)] * 2


def misuse(rank):
    with pytest.raises(ValueError, match=r"rank 0 has weight \[1, 2\].* rank 1 has weight \[2, 2\]"):
        ParameterAveraging(nn.Linear(2, rank + 1))
    model = network(rank, norm=False)
    averaging = ParameterAveraging(model)
    with pytest.raises(ValueError, match="samples must be a count"):
        averaging.step(-1)
    averaging.finish()
    assert_close(model.state_dict(), network(0, norm=False).state_dict(), rtol=0, atol=0)


def test_misuse_is_refused_and_a_run_of_no_steps_changes_nothing():
    on_workers(2, misuse)
    with pytest.raises(ValueError, match="frequency must be a whole number"):
        ParameterAveraging(nn.Linear(1, 1), frequency=0)
    with pytest.raises(RuntimeError, match="torchrun"):
        ParameterAveraging(nn.Linear(1, 1))
