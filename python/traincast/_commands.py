"""The commands as functions. Every job key and option of a command is a keyword: see docs/python.md."""

import inspect
import json
import os
import shlex
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from . import _library
from ._errors import ForecastWarning
from ._jobs import plain, prepare
from ._keywords import (
    DescribeKeywords,
    EstimateKeywords,
    PilotKeywords,
    PlanKeywords,
    SimulateKeywords,
    TraceKeywords,
)
from ._results import Description, Estimate, Pilot, Plans, Result, Simulation

if TYPE_CHECKING:
    from typing_extensions import Unpack

Kind = TypeVar("Kind", bound=Result)
Function = TypeVar("Function", bound=Callable[..., Any])
Command = str | Sequence[str | os.PathLike[str]] | None

KINDS = {"describe": Description, "estimate": Estimate, "pilot": Pilot, "plan": Plans, "simulate": Simulation}
ANSWER_BY_LINE = {"generate", "measure", "db export"}


def _execute(command: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[_library.Answer]:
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
        outcome = _library.execute(command, words, prepare(options), draws=jobs is None)
    for warning in outcome.warnings:
        warnings.warn(warning, ForecastWarning, stacklevel=4)
    bad_jobs_are_marked = jobs is not None and any("error" in each.value for each in outcome.results)
    if outcome.failure and not bad_jobs_are_marked:
        raise outcome.failure
    return outcome.results


def _program(command: Command) -> list[Any]:
    return [] if command is None else ["--", *(shlex.split(command) if isinstance(command, str) else command)]


def _answer(
    kind: type[Kind],
    name: str,
    model: Any,
    keywords: Mapping[str, Any],
    command: Command = None,
    logs: Sequence[Any] = (),
) -> Kind:
    if keywords.get("jobs") is not None:
        raise TypeError(f"{name}() answers one job; for many, use run({name!r}, jobs=...)")
    # As in the shell, an argument may be a trainer's config too.
    is_argument = isinstance(model, str | os.PathLike) and keywords.get("example_inputs") is None
    is_argument &= name != "pilot"
    options = keywords if is_argument else {"model": model, **keywords}
    return kind(*_execute(name, [*([model] if is_argument else logs), *_program(command)], options)[0])


def _takes(keywords: Any) -> Callable[[Function], Function]:
    """Spells the keywords out in the signature, from which `help` and a notebook's Tab key take them."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        more = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in keywords.__annotations__
            if name not in signature.parameters
        )
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *more, rest])
        return function

    return spell_out


@_takes(DescribeKeywords)
def describe(model: Any = None, **job: "Unpack[DescribeKeywords]") -> Description:
    """Counts a model's parameters and FLOPs, layer by layer.

    Args:
        model: A name, a path, a config or layer list as a dict, a Keras model, or a PyTorch module. A module
            needs `input` (one sample's shape), `seq_len`, or `example_inputs` (a batch for `forward`).
        **job: Keys that size the model or add to it, such as `seq_len` and `lora_rank`.

    Returns:
        `params`, `trainable_params`, `forward_flops` of one sample, and `layers`.

    >>> describe("resnet50").params
    25557032
    """
    return _answer(Description, "describe", model, job)


@_takes(EstimateKeywords)
def estimate(model: Any = None, *, command: Command = None, **job: "Unpack[EstimateKeywords]") -> Estimate:
    """Forecasts whether a job fits, how long it takes and what it costs.

    Args:
        model: Anything that `describe` takes, a trainer's config file, or a function that runs one step.
        command: In place of a model, the script to forecast: "python train.py --bs 8".
        **job: Any key that `traincast estimate --help` lists. The usual ones are `device`, `devices`,
            `batch_size`, `grad_accum`, `seq_len`, `precision`, `lora_rank`, and the run's length as `tokens`,
            `steps`, or `samples` and `epochs`. With a list of devices, or none, it compares them.

    Returns:
        `fits`, `memory_bytes`, `step_s`, `total_s`, `cost_usd` and more; for a comparison, `estimates`.

    Raises:
        InputError: A key, value, file or model cannot be used. A job that does not fit is no error.

    >>> estimate("llama-3.1-8b", device="H100", qlora=True, seq_len=1024, batch_size=1).fits
    True
    """
    return _answer(Estimate, "estimate", model, job, command)


@_takes(PlanKeywords)
def plan(model: Any = None, *, command: Command = None, **job: "Unpack[PlanKeywords]") -> Plans:
    """Finds the cheapest or fastest ways to run a job.

    Args:
        model: As for `estimate`.
        command: The script to plan for, or with a model the one that `emit` launches.
        **job: The run's length, and limits such as `deadline`, `budget`, `global_batch` and `max_devices`.
            Any job key that is given stays fixed.

    Returns:
        `plans`, the best first. `estimate(**best.job)` gives one in full.

    >>> len(plan("resnet50", samples="1.28M", epochs=90, deadline="1d", top=2).plans)
    2
    """
    return _answer(Plans, "plan", model, job, command)


@_takes(PilotKeywords)
def pilot(
    *logs: str | os.PathLike[str],
    model: Any = None,
    command: Command = None,
    **options: "Unpack[PilotKeywords]",
) -> Pilot:
    """Turns a short run into the time and memory to ask Slurm for.

    Args:
        *logs: The run's logs, TensorBoard events, and the output of `sacct` or `nvidia-smi`.
        model: What was trained. With it the pilot is kept, and corrects later forecasts of that job.
        command: In place of logs, a command to run and watch for `duration`.
        **options: The whole run's `epochs` or `steps`, `max_time` for one job, and `script` to write.

    Returns:
        `request`, with `time_s`, `memory_bytes` and the `sbatch` lines, and what was `observed`.
    """
    return _answer(Pilot, "pilot", model, options, command, logs)


@_takes(SimulateKeywords)
def simulate(model: Any = None, **job: "Unpack[SimulateKeywords]") -> Simulation:
    """Simulates a run on spot machines, with revocations and checkpoints.

    Args:
        model: As for `estimate`; leave it out to give `work` of a known length.
        **job: The job, and options such as `deadline`, `policy` and `runs`.

    Returns:
        The spread of time and cost over the runs, and `missed_deadlines`.
    """
    return _answer(Simulation, "simulate", model, job)


@_takes(TraceKeywords)
def trace(model: Any = None, *, command: Command = None, **job: "Unpack[TraceKeywords]") -> Result:
    """Takes a model's graph, or a script's step, for use without the framework.

    Args:
        model: As for `describe`.
        command: In place of a model, the script whose step to record.
        **job: The keys that size the model, and `output`, a file to save the graph in.

    Returns:
        Without `output`, the graph, which any function takes as its model.
    """
    return _answer(Result, "trace", model, job, command)


def run(command: str, /, *arguments: Any, **options: Any) -> Any:
    """Runs any command: `run("prices", "H100")`.

    One that answers line by line gives a list. `jobs` may be a list of dicts, and a bad job among them gets
    a result with an `error`.
    """
    kind = KINDS.get(command, Result)
    results = [
        kind(*each) if isinstance(each.value, dict) else each.value
        for each in _execute(command, arguments, options)
    ]
    is_series = len(results) != 1 or options.get("jobs") is not None or command in ANSWER_BY_LINE
    return results if is_series else results[0]
