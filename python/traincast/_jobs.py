"""Turns Python's values, and live models, into the JSON that the library reads."""

import datetime
import functools
import json
import math
import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from . import _library
from ._errors import InputError

SIZES = ("input", "seq_len", "mean_seq_len")


def _is_a(value: Any, *packages: str) -> bool:
    """Without importing the framework."""
    return any(kind.__module__.partition(".")[0] in packages for kind in type(value).__mro__)


def plain(key: str, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value) and key != "model":
        raise InputError(f"{key} is {value}; give a finite number, or None to leave it out")
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): plain(key, item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(key, item) for item in value]
    if isinstance(value, os.PathLike):
        path = os.fsdecode(value)  # pathlib drops the ./ that tells the folder gpt2 from the built-in model
        return path if os.sep in path else os.curdir + os.sep + path
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if _is_a(value, "numpy") and hasattr(value, "dtype"):
        if value.dtype.kind == "m":  # as a list, nanoseconds would be a bare count
            return plain(key, (value / sys.modules["numpy"].timedelta64(1, "s")).tolist())
        if value.dtype.kind == "M":
            return plain(key, value.astype("datetime64[s]").tolist())
        return plain(key, value.tolist())
    raise InputError(f"{key} cannot be a {type(value).__name__}; give text, a number, a list or a dict")


def _checked_sizes(job: dict[str, Any]) -> dict[str, Any]:
    """The library reads "3x224x224" and "2K", and words the errors: a layer that changes nothing asks it."""
    sizes = {}
    for key in SIZES:
        if job.get(key) is not None:
            value = job[key] if key == "input" or isinstance(job[key], str) else [job[key]]
            probe = {"model": {"layers": [{"type": "Activation", "activation": "relu"}]}, "input": value}
            try:
                outcome = _library.execute("trace", [], probe)
                if outcome.failure:
                    raise outcome.failure
            except InputError as error:
                raise InputError(str(error).replace("input", key, 1)) from None
            shape = outcome.results[0][0]["input"]
            sizes[key] = shape if key == "input" else shape[0]
    return sizes


def _inline_model(model: Any, inputs: Any, job: dict[str, Any]) -> Any:
    if isinstance(model, types.FunctionType | types.MethodType | functools.partial):
        from .recording.function import record_function

        return record_function(model)
    if _is_a(model, "keras", "tf_keras") and hasattr(model, "to_json"):
        model = json.loads(model.to_json())
    elif _is_a(model, "torch") and hasattr(model, "named_parameters"):
        from .tracing.sources import trace_module

        return trace_module(model, inputs, _checked_sizes(job))
    elif _is_a(model, "transformers") and hasattr(model, "to_json_string"):
        model = json.loads(model.to_json_string(use_diff=False))
    if inputs is not None:
        raise InputError("example inputs are for a PyTorch module; for this model give `input` or `seq_len`")
    return plain("model", model)


def prepare(options: Mapping[str, Any]) -> dict[str, Any]:
    job = dict(options)
    if isinstance(job.get("job"), Mapping):
        job = {**job.pop("job"), **{key: value for key, value in job.items() if value is not None}}
    model, inputs = job.pop("model", None), job.pop("example_inputs", None)
    if inputs is None and _is_a(job.get("input"), "torch") and hasattr(job["input"], "dim"):
        inputs = job.pop("input")
    job = {key: plain(key, value) for key, value in job.items() if value is not None}
    return job if model is None else {"model": _inline_model(model, inputs, job), **job}
