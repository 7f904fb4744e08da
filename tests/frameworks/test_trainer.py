"""The ready trainer on real gloo workers."""

import json
import os
import random
import signal
import time
import warnings

import package  # noqa: F401
import pytest
import torch
from support import answer, run
from torch import nn
from torch.nn.functional import l1_loss, mse_loss
from torch.testing import assert_close
from torch.utils.data import default_collate
from traincast.distributed import CheckpointError, Revoked, Task, Trainer
from traincast.distributed.checkpoints import Checkpoints
from traincast.distributed.schedule import Schedule
from workers import on_workers


class TwoHeads(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Dropout(dropout))
        self.heads = nn.Linear(5, 2)

    def forward(self, left, right):
        return self.heads(self.body(torch.cat([left, right], 1))).unbind(1)


def make_task(size, momentum=0.0, dropout=0.0):
    torch.manual_seed(0)
    model = TwoHeads(dropout).double()
    dataset = [((row[:1], row[1:3]), (row[3], row[4])) for row in torch.randn(size, 5, dtype=torch.float64)]
    return Task(
        model, torch.optim.SGD(model.parameters(), lr=0.1, momentum=momentum), [mse_loss, l1_loss], dataset
    )


def fit(rank, size, epochs, settings, task_settings=None):
    task, rounds = make_task(size, **task_settings or {}), []
    losses = Trainer(task, listeners=[rounds.append], **settings).fit(epochs)
    return task.model.state_dict(), losses, rounds


def fit_each(rank, cases):
    return [fit(rank, *case) for case in cases]


def test_frequency_1_equals_one_process_with_several_inputs_and_outputs():
    task, losses = make_task(50), []
    for first in [0, 24, 48] * 2:  # the last round leaves two workers without a sample
        inputs, targets = default_collate(task.dataset[first : first + 24])
        outputs = task.model(*inputs)
        loss = mse_loss(outputs[0], targets[0]) + l1_loss(outputs[1], targets[1])
        task.optimizer.zero_grad()
        loss.backward()
        task.optimizer.step()
        losses.append(loss.item())
    ways = [
        {"batch_size": 8},
        {"batch_size": 4, "grad_accum": 2},
        {"batch_size": 8, "prefetch": 2, "loaders": 2},
    ]
    cases = [(50, 2, {"frequency": 1, "shuffle": False, **way}) for way in ways]
    for worker in on_workers(3, fit_each, cases):
        for weights, got, _ in worker:
            assert_close(weights, task.model.state_dict(), rtol=1e-12, atol=1e-12)
            assert got == pytest.approx(losses, rel=1e-6)


def test_rounds_have_workers_times_16_times_5_samples_and_the_rate_follows_the_workers():
    cases = [(350, 2, {"workers": 4}), (350, 1, {"workers": 4, "scale_learning_rate": False})]
    ((_, _, first), (_, _, fixed)), ((_, _, second), _) = on_workers(2, fit_each, cases)
    assert [(r.number, r.epoch, r.samples, r.ends_epoch) for r in first[2:4]] == [
        (3, 0, 30, True),
        (4, 1, 160, False),
    ]
    orders = [[i for r in first + second if r.epoch == epoch for i in r.indexes] for epoch in (0, 1)]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(350)) and orders[0] != orders[1]
    assert {r.learning_rate for r in first} == {0.05} and {r.learning_rate for r in fixed} == {0.1}


def momentum_after_a_round(rank):
    states = {}
    for way in ("average", "keep", "reset"):
        task = make_task(160, momentum=0.9)
        Trainer(task, optimizer_state=way).fit(1)
        states[way] = task.optimizer.state[task.model.heads.bias].get("momentum_buffer")
    return states


def test_optimizer_state_is_averaged_kept_or_reset():
    first, second = on_workers(2, momentum_after_a_round)
    assert not torch.allclose(first["keep"], second["keep"])
    assert_close(first["average"], (first["keep"] + second["keep"]) / 2)
    assert first["reset"] is None


def test_any_change_of_workers_or_speeds_deals_each_sample_once_an_epoch():
    draw = random.Random(2)
    for _ in range(200):
        size, seen, taken = draw.randint(1, 90), 0, [[], []]
        while seen < 2 * size:
            workers = draw.randint(1, 5)
            schedule = Schedule(size, 7, draw.randint(1, 9), draw.randint(1, 4), workers)
            schedule.observe([draw.uniform(0.1, 3) for _ in range(workers)])
            deals = [schedule.deal(rank, seen, 2 * size) for rank in range(workers)]
            taken[seen // size] += [index for deal in deals for step in deal.steps for index in step]
            seen = deals[0].end
        assert sorted(taken[0]) == sorted(taken[1]) == list(range(size))


def test_steps_follow_speed():
    schedule = Schedule(1000, 0, 16, 6, workers=3)
    schedule.observe([1, 1, 4])
    assert schedule.quotas() == [8, 8, 2]


def stop_at_round_4(rank, settings):
    def notice(report):
        if rank == 1 and report.number == 3:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Revoked):
        Trainer(make_task(400, momentum=0.9, dropout=0.3), listeners=[notice], **settings).fit(3)
    return fit(rank, 400, 3, settings, {"momentum": 0.9, "dropout": 0.3})


def test_sigterm_to_one_worker_saves_the_round_and_the_restart_repeats_an_undisturbed_run(tmp_path):
    weights, losses, _ = on_workers(2, fit, 400, 3, {}, {"momentum": 0.9, "dropout": 0.3})[0]
    resumed, all_losses, rounds = on_workers(2, stop_at_round_4, {"checkpoint_dir": tmp_path, "prefetch": 1})[
        0
    ]
    assert rounds[0].number == 5 and all_losses == losses
    assert_close(resumed, weights, rtol=0, atol=0)
    with pytest.raises(AssertionError, match="belongs to another run"):
        on_workers(2, fit, 401, 3, {"checkpoint_dir": tmp_path})


def saved(folder, count):
    checkpoints = Checkpoints(folder)
    for number in range(1, count + 1):
        checkpoints.save(number, {"weights": torch.full([500], float(number))})
    return checkpoints, sorted(folder.iterdir())


def test_damage_anywhere_falls_back_with_a_warning_or_changes_nothing(tmp_path):
    checkpoints, files = saved(tmp_path, 5)
    assert [file.name for file in files] == [f"checkpoint-00000000{number}.pt" for number in (3, 4, 5)]
    sound, fell_back = files[-1].read_bytes(), 0
    flipped = [sound[:at] + bytes([sound[at] ^ 0x10]) + sound[at + 1 :] for at in range(0, len(sound), 7)]
    for content in [b"", sound[:-30], bytes(len(sound)), *flipped]:
        files[-1].write_bytes(content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            weights = checkpoints.load()["weights"]
        warned = any("is damaged" in str(warning.message) for warning in caught)
        assert weights.tolist() == [4 if warned else 5] * 500
        fell_back += warned
    assert fell_back > 2000 / 7


def test_unusable_checkpoints_are_refused_and_left_alone(tmp_path):
    checkpoints, files = saved(tmp_path, 2)
    torch.save({"version": 2}, files[1])
    with pytest.raises(CheckpointError, match="version 2; upgrade"):
        checkpoints.load()
    for file in files:
        file.write_text("lost")
    with pytest.raises(CheckpointError, match="every checkpoint"):
        checkpoints.load()
    assert sorted(tmp_path.iterdir()) == files


def with_a_slow_worker(rank, path):
    task, rounds = make_task(400), []
    task.job = {"model": {"layers": [{"type": "Dense", "units": 2}]}, "input": [3]}
    task.model.register_forward_pre_hook(lambda *_: time.sleep(0.15 * rank))
    Trainer(task, batch_size=8, frequency=4, balance=True, statistics=path, listeners=[rounds.append]).fit(
        steps=16
    )
    return [len(report.indexes) // 8 for report in rounds]


def test_a_slow_worker_gets_fewer_steps_and_shows_in_the_statistics(tmp_path):
    path = tmp_path / "statistics.json"
    fast, slow = on_workers(2, with_a_slow_worker, path)
    assert fast[0] == slow[0] == 4 and sum(fast[1:]) > sum(slow[1:]) and sum(fast + slow) == 32
    summary = answer("timeline", path)
    assert [worker["steps"] for worker in summary["workers"]] == [sum(fast), sum(slow)]
    assert [worker["straggler"] for worker in summary["workers"]] == [False, True]
    assert summary["workers"][1]["compute_s"] >= 0.15 * sum(slow)
    assert summary["exchange_bytes"] // 8 in range(32, 48)  # 32 doubles, and a few counts
    assert "worker 1 (slow)" in path.with_suffix(".html").read_text()
    (record,) = map(json.loads, run("db", "export").stdout.splitlines())
    assert record["measured"]["step_s"] == summary["step_s"]


@pytest.mark.parametrize("settings", [{"batch_size": 0}, {"frequency": 2.5}, {"optimizer_state": "mean"}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Trainer(make_task(4), **settings)
