"""A command's JSON, with its keys as attributes. Units are seconds, bytes and US dollars; unknown is None."""

import html
from typing import Any, ClassVar


class Result(dict[str, Any]):
    """Prints as the command does. It is a dict too, so `json.dumps` and `pandas.DataFrame` take it."""

    _rows: ClassVar[str] = ""  # the key of the table in it, if it has one
    _text: str | None = None

    def __init__(self, values: Any = (), text: str | None = None) -> None:
        super().__init__({key: _wrap(key, value) for key, value in dict(values).items()})
        self._text = text

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"this {type(self).__name__} has no {key!r}; it has {', '.join(self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return self._text.rstrip("\n") if self._text else super().__repr__()

    def _repr_html_(self) -> str | None:
        return f'<pre style="line-height: 1.3">{html.escape(repr(self))}</pre>' if self._text else None

    def to_pandas(self) -> Any:
        """A DataFrame: a row for each layer, device or plan, or else one row. Dots join nested keys."""
        import pandas

        return pandas.json_normalize(self.get(self._rows, [self]))


class Offer(Result):
    cloud: str
    region: str
    instance: str


class Description(Result):
    _rows = "layers"
    params: int
    active_params: int
    trainable_params: int
    forward_flops: int
    layers: list[Result]
    assumptions: list[str]


class Estimate(Result):
    """With several devices or none, `estimates` holds one for each device, cheapest first."""

    _rows = "estimates"
    device: str
    step_s: float
    step_s_low: float
    step_s_high: float
    setup_s: float
    total_s: float | None
    gpu_hours: float | None
    energy_kwh: float | None
    cost_usd: float | None
    offer: Offer | None
    memory_allocated_bytes: int
    memory_reserved_bytes: int
    memory_bytes: int
    fits: bool
    max_batch_size: int | None
    breakdown: Result
    job: Result
    assumptions: list[str]
    estimates: list["Estimate"]


class Plan(Result):
    job: Result
    offer: Offer | None
    nodes: int
    total_s: float
    cost_usd: float | None


class Plans(Result):
    _rows = "plans"
    plans: list[Plan]
    considered: int


class Simulation(Result):
    spot_work_s: float
    missed_deadlines: int
    assumptions: list[str]


_TYPES: dict[str, type[Result]] = {"offer": Offer, "estimates": Estimate, "plans": Plan}


def _wrap(key: str, value: Any) -> Any:
    if key == "model":  # an inline model can be large, and is the caller's own
        return value
    if isinstance(value, dict):
        return _TYPES.get(key, Result)(value)
    return [_wrap(key, item) for item in value] if isinstance(value, list) else value
