"""The commands as functions. Every job key and option of a command is a keyword: see docs/python.md."""

import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from . import _library
from ._errors import ForecastWarning
from ._jobs import plain, prepare
from ._results import Description, Estimate, Plans, Result, Simulation

Kind = TypeVar("Kind", bound=Result)
KINDS = {"describe": Description, "estimate": Estimate, "plan": Plans, "simulate": Simulation}
ANSWER_BY_LINE = {"generate", "measure", "db export"}


def _execute(command: str, arguments: Sequence[Any], options: dict[str, Any]) -> list[tuple[Any, str]]:
    jobs = options.get("jobs")
    with ExitStack() as stack:
        if jobs is not None and not isinstance(jobs, str | os.PathLike):
            file = stack.enter_context(tempfile.NamedTemporaryFile("w", prefix="jobs-", suffix=".jsonl"))
            shared = {
                key: value for key, value in options.items() if key in ("input", "seq_len", "mean_seq_len")
            }
            file.writelines(json.dumps(prepare({**shared, **job})) + "\n" for job in jobs)
            file.flush()
            options = {**options, "jobs": file.name}
        words = [str(plain("an argument", argument)) for argument in arguments]
        outcome = _library.execute(command, words, prepare(options))
    for warning in outcome.warnings:
        warnings.warn(warning, ForecastWarning, stacklevel=4)
    bad_jobs_are_marked = jobs is not None and any("error" in value for value, _ in outcome.results)
    if outcome.failure and not bad_jobs_are_marked:
        raise outcome.failure
    return outcome.results


def _answer(kind: type[Kind], command: str, options: dict[str, Any]) -> Kind:
    if options.get("jobs") is not None:
        raise TypeError(f"{command}() answers one job; for many, use run({command!r}, jobs=...)")
    return kind(*_execute(command, [], options)[0])


def describe(model: Any = None, **job: Any) -> Description:
    """Counts a model's parameters and FLOPs, layer by layer.

    `model` is a name, a path, a config or layer list as a dict, a Keras model, or a PyTorch module. A module
    needs `input` (one sample's shape), `seq_len`, or `example_inputs` (a batch, as `forward` takes it).
    """
    return _answer(Description, "describe", {"model": model, **job})


def estimate(model: Any = None, **job: Any) -> Estimate:
    """Forecasts a job's time, memory and cost on one device, or compares several."""
    return _answer(Estimate, "estimate", {"model": model, **job})


def plan(model: Any = None, **job: Any) -> Plans:
    """Finds the cheapest or fastest ways to run a job. The keys that are given stay fixed."""
    return _answer(Plans, "plan", {"model": model, **job})


def simulate(model: Any = None, **job: Any) -> Simulation:
    """Simulates a job, or `work` of a known length, on spot machines."""
    return _answer(Simulation, "simulate", {"model": model, **job})


def trace(model: Any, **job: Any) -> Result:
    """A model's graph, which any function takes as its model. With `output`, it is saved there instead."""
    return _answer(Result, "trace", {"model": model, **job})


def run(command: str, /, *arguments: Any, **options: Any) -> Any:
    """Runs any command: `run("pilot", "train.log", epochs=90)`.

    One that answers line by line gives a list. `jobs` may be a list of dicts, and a bad job among them gets
    a result with an `error`.
    """
    kind = KINDS.get(command, Result)
    results = [
        kind(value, text) if isinstance(value, dict) else value
        for value, text in _execute(command, arguments, options)
    ]
    is_series = len(results) != 1 or options.get("jobs") is not None or command in ANSWER_BY_LINE
    return results if is_series else results[0]
