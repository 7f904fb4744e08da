"""The checkpoint in tests/stored resumes."""

import runpy
import shutil

import package  # noqa: F401
import pytest
from traincast.distributed import Trainer
from workers import on_workers
from workspace import STORED


def train(rank, folders):
    make_task = runpy.run_path(str(STORED / "task.py"))["task"]
    outcomes = []
    for folder in folders:
        rounds = []
        trainer = Trainer(
            make_task(), batch_size=2, frequency=2, checkpoint_dir=folder, listeners=[rounds.append]
        )
        outcomes.append((trainer.fit(3), len(rounds)))
    return outcomes


def test_a_stored_run_goes_on_as_an_unbroken_one(tmp_path):
    shutil.copy(STORED / "checkpoint-000000004.pt", tmp_path)
    [[(resumed, rounds_left), (unbroken, rounds)]] = on_workers(1, train, [str(tmp_path), None])
    assert (rounds_left, rounds) == (2, 6)
    assert resumed == pytest.approx(unbroken)
