"""Forecasts of the time, memory and cost of training a neural network.

>>> import traincast
>>> traincast.estimate("resnet50", device="H100", batch_size=256).fits
True

Importing this imports no framework, and the C library is loaded at the first call.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._commands import describe, estimate, pilot, plan, run, simulate, trace
    from ._errors import Error, ForecastWarning, InputError
    from ._results import Description, Estimate, Offer, Pilot, Plan, Plans, Result, Simulation

    __version__: str

__all__ = [
    "Description",
    "Error",
    "Estimate",
    "ForecastWarning",
    "InputError",
    "Offer",
    "Pilot",
    "Plan",
    "Plans",
    "Result",
    "Simulation",
    "describe",
    "estimate",
    "pilot",
    "plan",
    "run",
    "simulate",
    "trace",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports on first use, as the command passes through this file on its way to the C program."""
        if name not in __dir__():
            raise AttributeError(f"module 'traincast' has no attribute {name!r}")
        from . import _commands, _errors, _library, _results

        if name == "__version__":
            return _library.version()
        return next(
            getattr(module, name) for module in (_errors, _results, _commands) if hasattr(module, name)
        )
