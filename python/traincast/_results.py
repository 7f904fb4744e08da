"""A command's JSON, with its keys as attributes. Units are seconds, bytes and US dollars; unknown is None."""

import html
import re
from typing import Any, ClassVar


class Result(dict[str, Any]):
    """Prints as the command does. It is a dict too, so `json.dumps` and `pandas.DataFrame` take it."""

    _rows: ClassVar[str] = ""  # the key of the table in it, if it has one
    _first: ClassVar[str] = ""  # the columns that lead that table
    _text: str | None = None
    _page: str | None = None

    def __init__(self, values: Any = (), text: str | None = None, page: str | None = None) -> None:
        super().__init__({key: _wrap(key, value) for key, value in dict(values).items()})
        self._text, self._page = text, page

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"this {type(self).__name__} has no {key!r}; it has {', '.join(self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return self._text.rstrip("\n") if self._text else super().__repr__()

    def _repr_html_(self) -> str | None:
        if self._page:
            return _embedded(self._page)
        return f'<pre style="line-height: 1.3">{html.escape(repr(self))}</pre>' if self._text else None

    def to_pandas(self) -> Any:
        """A DataFrame: a row for each layer, device or plan, or else one row. Dots join nested keys."""
        import pandas

        table = pandas.json_normalize(self.get(self._rows, [self]))
        first = [name for name in self._first.split() if name in table]
        return table[first + [name for name in table if name not in first]]


class Offer(Result):
    """The machines that a cost is for."""

    cloud: str
    region: str
    instance: str


class Description(Result):
    """A model's counts. FLOPs are of one sample's forward pass."""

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
    _first = "device fits total_s cost_usd memory_bytes step_s tokens_per_s samples_per_s mfu offer.cloud"
    device: str
    step_s: float
    step_s_low: float
    step_s_high: float
    setup_s: float
    total_s: float | None
    gpu_hours: float | None
    energy_kwh: float | None
    elapsed_s: float | None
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
    """`job` holds every key, as `estimate` takes them."""

    job: Result
    offer: Offer | None
    nodes: int
    total_s: float
    cost_usd: float | None


class Plans(Result):
    """The best plan is first."""

    _rows = "plans"
    _first = "device devices nodes safe elapsed_s cost_usd memory_bytes layout offer.cloud offer.instance"
    plans: list[Plan]
    considered: int


class Pilot(Result):
    """What a short run showed, and what to ask Slurm for; if `request` is None, `reason` says why."""

    _first = "request.time_s request.memory_bytes request.cpus request.gpu_memory_bytes request.jobs"
    observed: Result
    request: Result | None
    reason: str | None
    assumptions: list[str]


class Simulation(Result):
    """Time and cost over many simulated runs."""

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


def _embedded(page: str) -> str:
    """The page's content, with its style nested under one class so that the notebook's own is left alone."""
    style = page.partition("<style>")[2].partition("</style>")[0]
    style = re.sub(r"(?m)^(\s*)(?::root|body) \{", r"\1& {", style)
    content = page.partition("<main>")[2].rpartition("</main>")[0]
    return f'<div class="traincast"><style>.traincast {{{style}}}</style><main>{content}</main></div>'
