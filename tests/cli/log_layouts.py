"""Invents training logs around a known pace: any order, names, units, separators and noise."""

import datetime
import json
import random
from dataclasses import dataclass

STAMPS = [
    "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S,{ms}", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M:%S.{ms}",
    "%H:%M:%S", "%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%b %d %H:%M:%S",
    "%a %b %d %H:%M:%S %Y",
    "I%m%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S+02:00", "%d-%b-%Y %H:%M:%S", "%H:%M:%S.{ms}",
]  # fmt: skip
STEP_NAMES = [
    "step",
    "Step",
    "iter",
    "iteration",
    "it",
    "global_step",
    "update",
    "STEP",
    "train/step",
    "n",
    "tick",
]
EPOCH_NAMES = ["epoch", "Epoch", "ep", "EPOCH"]
NOISE = [
    "UserWarning: 8 workers on 4 cores may be slow (dataloader.py:558)",
    "NCCL INFO Channel 03/04 : 0 1 2 3",
    "wandb: Synced {n} files, 0 artifacts",
    "read shard {n} of 512 in 0.25 s",
    "GPU 0: 71C, 312 W, 40536 MiB",
    "Gradient overflow. Skipping step, loss scaler 0 reducing loss scale to 32768.0",
    "",
]


@dataclass
class Invented:
    text: str
    unit: str  # steps or epochs
    each_s: float  # with its share of the pauses


def clock(seconds):
    return str(datetime.timedelta(seconds=round(seconds)))


def stamp(form, at):
    return at.strftime(form.replace("{ms}", f"{at.microsecond // 1000:03}"))


def timings(chance, unit, each_s, stride, start):
    """Each is a name, and a function of the seconds so far and those since the line before."""
    one = unit[:-1]
    form = chance.choice(STAMPS)
    clocks = [
        ("timestamp", lambda t, _: stamp(form, start + datetime.timedelta(seconds=t))),
        ("time", lambda t, _: f"{start.timestamp() + t:.3f}"),
        ("ts", lambda t, _: f"{(start.timestamp() + t) * 1000:.0f}"),
        ("elapsed", lambda t, _: f"{t:.1f}s"),
        ("elapsed", lambda t, _: clock(t)),
        ("wall", lambda t, _: f"{t:.2f}"),
        ("time", lambda t, _: f"{t:.2f}"),
        ("total_time", lambda t, _: f"{t // 3600:.0f}h{t // 60 % 60:02.0f}m{t % 60:04.1f}s"),
        ("elapsed_min", lambda t, _: f"{t / 60:.3f}"),
        ("runtime_ms", lambda t, _: f"{t * 1000:.0f}"),
    ]
    stated = [
        (f"{one}_time", lambda _, d: f"{d / stride:.3f}s"),
        (f"{one}_time_ms", lambda _, d: f"{d / stride * 1000:.1f}"),
        (f"sec/{one}", lambda _, d: f"{d / stride:.4f}"),
        (f"time_per_{one}", lambda _, d: f"{d / stride * 1000:.0f} ms"),
    ]
    if unit == "steps":
        stated += [
            ("it/s", lambda _, d: f"{stride / d:.4g}"),
            ("steps_per_second", lambda _, d: f"{stride / d:.4g}"),
            ("speed", lambda _, d: f"{stride / d:.4g} it/s"),
            ("speed", lambda _, d: f"{d / stride:.3f}s/it"),
            ("dt", lambda _, d: f"{d / stride * 1000:.2f}ms"),
            ("interval", lambda _, d: f"{d:.2f}s"),
        ]
    else:
        stated += [("took", lambda _, d: f"{d // 60:.0f}m {d % 60:.1f}s"), ("time", lambda _, d: f"{d:.1f}")]
    if stride == 1 or (stride * each_s > 1.2 and chance.random() < 0.3):
        stated += [("time", lambda _, d: f"{d:.3f}s")]  # with a stride, nothing says of how many steps
    return (chance.choice(clocks), True) if chance.random() < 0.55 else (chance.choice(stated), False)


def as_json(value):
    try:
        return json.loads(value)
    except ValueError:
        return value


def writer(chance, names):
    """The lines before the rows, and a function from a row's values to its line."""
    form = chance.choice(["text"] * 4 + ["json", "table"])
    if form == "json":
        return [], lambda values: json.dumps(dict(zip(names, map(as_json, values), strict=True))), False
    if form == "table":
        mark = chance.choice([",", ",", "\t", ";", " | "])
        quoted = lambda value: f'"{value}"' if mark in value else value  # noqa: E731
        return [mark.join(names)], lambda values: mark.join(map(quoted, values)), False
    between, within = (
        chance.choice([" ", "  ", ", ", " | ", " - ", "\t", "; "]),
        chance.choice([" ", "=", ": ", ":", " = "]),
    )
    lead = chance.choice(["", "", "INFO ", "[train] ", "INFO:root:", "[INFO] train.py:212 "])

    def line(values):
        pairs = dict(zip(names, values, strict=True))
        start = f"[{pairs.pop('timestamp')}] " if "timestamp" in pairs else ""
        return start + lead + between.join(name + within + value for name, value in pairs.items())

    return [], line, True


def invent(seed):
    chance = random.Random(seed)
    unit = chance.choice(["steps"] * 3 + ["epochs"])
    each_s = 10 ** chance.uniform(*((-1.3, 1.2) if unit == "steps" else (1, 3.5)))
    stride = chance.choice([1, 5, 10, 20, 50, 100, 500]) if unit == "steps" else 1
    rows = (
        chance.randint(4, 12) if unit == "epochs" else max(chance.randint(12, 60), int(60 / each_s / stride))
    )
    start = datetime.datetime(2026, chance.choice([1, 2, 12]), chance.choice([5, 28]), tzinfo=datetime.UTC)
    start += datetime.timedelta(
        seconds=chance.choice([chance.uniform(0, 86400), 86400 - rows * stride * each_s / 2])
    )
    (time_name, timing), clocked = timings(chance, unit, each_s, stride, start)
    counter = chance.choice(STEP_NAMES if unit == "steps" else EPOCH_NAMES)
    others = {
        "loss": lambda n: f"{2 + 9 / (n + 3) + chance.random() / 9:.4f}",
        "lr": lambda n: f"{1e-6 * (n + 1):.2e}",
        "grad_norm": lambda n: f"{chance.uniform(0.2, 3):.2f}",
        "tokens": lambda n: str(n * 524288),
        "acc": lambda n: f"{1 - 9 / (n + 10):.3f}",
        "tok/s": lambda n: f"{chance.uniform(0.99, 1.01) * 524288 / each_s:.0f}",
        "mem": lambda n: "41.2GB",
        "data_time": lambda n: f"{chance.uniform(0.001, 0.01):.3f}",
        "batch_size": lambda n: "64",
    }
    names = [
        counter,
        time_name,
        "loss",
        *chance.sample(sorted(others.keys() - {"loss"}), chance.randint(0, 4)),
    ]
    chance.shuffle(names)
    lines, line, is_text = writer(chance, names)
    total = f"/{rows * stride * 10}" if is_text and chance.random() < 0.4 else ""
    ranks = ["[rank0]: ", "[rank1]: "] if is_text and chance.random() < 0.2 else [""]
    every = chance.choice([0, 0, 4]) if clocked and unit == "steps" and rows < 100 else 0
    pause_s = chance.uniform(1, 3) * stride * each_s if every else 0
    first = chance.choice([0, 1]) if stride == 1 else chance.choice([0, stride, 40 * stride])
    first = first or (0 if clocked else stride)  # no interval ends at step 0
    seconds = chance.uniform(0, 3) * stride * each_s
    for row in range(rows):
        took_s = stride * each_s * chance.uniform(0.97, 1.03)
        seconds += took_s
        count = first + row * stride
        values = {counter: f"{count}{total}", time_name: timing(seconds, took_s)}
        text = line([values.get(name) or others[name](count) for name in names])
        lines += [rank + text for rank in ranks]
        if every and row % every == every - 1:
            seconds += pause_s
            lines += [f"evaluating at step {count}: val_loss 2.5"] * is_text
        if is_text and chance.random() < 0.2:
            lines.append(chance.choice(NOISE).format(n=row))
    return Invented("\n".join(lines) + "\n", unit, each_s + (pause_s / every / stride if every else 0))
