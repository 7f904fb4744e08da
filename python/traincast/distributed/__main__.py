"""torchrun ... -m traincast.distributed FILE.py:FUNCTION trains the Task that the function returns."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from . import CheckpointError, Revoked, Round, Task, Trainer, join
from .trainer import OPTIMIZER_STATES

AUTOCAST = {
    "fp32": None,
    "tf32-conv": None,
    "tf32": None,
    "amp-bf16": torch.bfloat16,
    "amp-fp16": torch.float16,
}


def parser() -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(
        prog="torchrun ... -m traincast.distributed",
        description="Train by parameter averaging.",
        argument_default=argparse.SUPPRESS,  # the defaults are the Trainer's
    )
    add = flags.add_argument
    add("task", metavar="FILE.py:FUNCTION", help="returns a traincast.distributed.Task")
    length = flags.add_mutually_exclusive_group(required=True)
    length.add_argument("--epochs", type=float, default=None, help="passes over the dataset")
    length.add_argument("--steps", type=int, default=None, help="steps of each worker in the full cluster")
    add("--workers", type=int, help="the full cluster, which the learning rate was chosen for")
    add("--batch-size", type=int, help=f"samples in one pass of one worker ({Trainer.batch_size})")
    add("--grad-accum", type=int, help=f"passes in one step ({Trainer.grad_accum})")
    add("--averaging-frequency", dest="frequency", type=int, help=f"steps in a round ({Trainer.frequency})")
    add("--optimizer-state", choices=OPTIMIZER_STATES, help="what a round's end does to it (average)")
    add("--prefetch", type=int, help=f"batches that each loader process keeps ready ({Trainer.prefetch})")
    add("--loaders", type=int, help=f"processes that prefetch ({Trainer.loaders})")
    add("--balance", action="store_true", help="faster workers take more steps in a round")
    add("--fixed-learning-rate", dest="scale_learning_rate", action="store_false", help="whoever is active")
    add("--no-shuffle", dest="shuffle", action="store_false", help="keep the dataset's order")
    add("--precision", choices=AUTOCAST, default="tf32-conv", help="(tf32-conv, as in PyTorch)")
    add("--seed", type=int, default=Trainer.seed, help="of the first weights, the order and dropout (0)")
    add("--checkpoint-dir", metavar="FOLDER", help="shared by all workers; a run resumes from it")
    add("--checkpoint-interval", dest="checkpoint_interval_s", type=float, metavar="SECONDS", help="(300)")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="until a silent worker is lost (600)")
    add("--statistics", metavar="FILE.json", help="time each phase; also writes FILE.html and a record")
    add("--job", type=json_object, default={}, metavar="JSON", help="job keys for that record")
    add("--save", type=Path, default=None, metavar="FILE", help="write the trained state_dict")
    return flags


def json_object(text: str) -> dict[str, Any]:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


def load_task(source: str) -> Task:
    file, _, function = source.rpartition(":")
    spec = importlib.util.spec_from_file_location(Path(file).stem, file) if Path(file).is_file() else None
    if not spec or not spec.loader:
        sys.exit(f"traincast: {source}: expected FILE.py:FUNCTION, with a file that exists on every worker")
    sys.path.insert(0, str(Path(file).resolve().parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    if not callable(getattr(module, function, None)):
        sys.exit(f"traincast: {file} has no function named {function}")
    task = getattr(module, function)()
    if not isinstance(task, Task):
        sys.exit(f"traincast: {source} must return a traincast.distributed.Task, not {type(task).__name__}")
    return task


def show_epoch(report: Round) -> None:
    if report.rank == 0 and report.ends_epoch:
        line = f"epoch {report.epoch + 1}, round {report.number}: loss {report.loss:.4g}"
        print(f"{line}, {report.workers} active, learning rate {report.learning_rate:.3g}", file=sys.stderr)


def main(words: list[str] | None = None) -> None:
    flags = parser()
    given = flags.parse_args(words)
    try:
        device = join(given.timeout)
    except RuntimeError as error:
        sys.exit(f"traincast: {error}")
    torch.backends.cudnn.allow_tf32 = given.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = given.precision == "tf32"
    torch.manual_seed(given.seed)
    task = load_task(given.task)
    task.model.to(device)
    task.job = {**task.job, **given.job}
    names = {field.name for field in dataclasses.fields(Trainer)} - {"task"}
    settings = {name: value for name, value in vars(given).items() if name in names}
    try:
        trainer = Trainer(task, autocast=AUTOCAST[given.precision], listeners=[show_epoch], **settings)
    except ValueError as error:
        flags.error(str(error))
    try:
        losses = trainer.fit(given.epochs, given.steps)
    except CheckpointError as error:
        sys.exit(f"traincast: {error}")
    except Revoked:
        print(
            f"traincast: a worker was told to stop; the run is saved in {trainer.checkpoint_dir}",
            file=sys.stderr,
        )
        raise
    if dist.get_rank() == 0:
        if given.save:
            given.save.parent.mkdir(parents=True, exist_ok=True)
            partial = given.save.with_name(given.save.name + ".partial")  # a full disk spares the old file
            try:
                torch.save(task.model.state_dict(), partial)
                partial.replace(given.save)
            finally:
                partial.unlink(missing_ok=True)
        with torch.no_grad():
            evaluation = task.evaluate(task.model.eval()) if task.evaluate else None
        print(
            json.dumps({"rounds": len(losses), "loss": losses[-1], "evaluation": evaluation}, default=float)
        )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
