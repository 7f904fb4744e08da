"""How fast `pilot` reads each kind of log, and that its memory does not grow with the log."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
SMALL_BYTES, LARGE_BYTES = 10_000_000, 100_000_000
STEPS = 200  # in an epoch


def clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def keras_bars(i: int) -> str:
    step, full = i % STEPS + 1, (i % STEPS + 1) // 10
    bar = f"\x1b[32m{'━' * full}\x1b[0m\x1b[37m{'━' * (20 - full)}\x1b[0m"
    line = (
        f"\r\x1b[1m{step}/{STEPS}\x1b[0m {bar} \x1b[1m14s\x1b[0m 72ms/step - accuracy: 0.8840 - loss: 0.4404"
    )
    start = f"Epoch {i // STEPS + 1}/100000\n" if step == 1 else ""
    return start + line + (" - val_loss: 1.3767\n" if step == STEPS else "\b" * 70)


def keras_lines(i: int) -> str:
    figures = "accuracy: 0.2233 - loss: 2.1908 - val_accuracy: 0.3230 - val_loss: 1.9377"
    return f"Epoch {i + 1}/9000000\n12/12 - 1s - 80ms/step - {figures}\n"


def lightning(i: int) -> str:
    step = i % STEPS + 1
    bar = f"{step // 2:3}%|{'█' * (step // 20):10}| {step}/{STEPS} [{clock(step // 4)}<00:03,  4.00it/s"
    return f"\rEpoch {i // STEPS}: {bar}, train_loss=2.300, val_acc=0.375]"


def trainer(i: int) -> str:
    entry = f"\r{' ' * 47}\r{{'loss': 4.962, 'learning_rate': 0.0005, 'epoch': {i / 1e6:.2f}}}\n"
    return f"\r 50%|█████     | {i}/9000000 [{clock(i // 2)}<00:08,  2.00it/s]" + (
        entry if i % 10 == 9 else ""
    )


def ketos(i: int) -> str:
    scores = "val_accuracy: 0.865 val_word_accuracy: 0.553 early_stopping: 0/10 0.86538"
    return f"stage {i}/∞ {'━' * 40} 616/616 0:00:20 • 0:00:00 31.22it/s {scores}\n"


def megatron(i: int) -> str:
    return (
        f" iteration {i + 1:8}/ 9000000 | consumed samples: {4 * i:12} |"
        " elapsed time per iteration (ms): 1354.9 | learning rate: 3.750E-05 |"
        " global batch size:     4 | lm loss: 1.203115E+01 | loss scale: 32768.0 |\n"
    )


def nvidia_smi(i: int) -> str:
    header = "timestamp, index, name, utilization.gpu [%], memory.total [MiB], memory.used [MiB]\n"
    row = f"2024/06/01 11:27:05.177, {i % 4}, Tesla T4, 93 %, 15360 MiB, 8803 MiB\n"
    return header * (i == 0) + row


def tensorboard(i: int) -> str:
    return "Wall time,Step,Value\n" * (i == 0) + f"{1549329304.293007 + i:.6f},{10 * i},0.8450999855995178\n"


def other_output(i: int) -> str:
    chatter = f"2024-06-01 11:27:05,177 INFO [loader] read shard {i} of the training set in 0.25 seconds\n"
    return keras_lines(0) if i == 0 else chatter


def unknown_text(i: int) -> str:
    figures = f"loss {2 + 9 / (i + 1):.4f} | lr 3.00e-04 | grad_norm 1.25 | tok/s 81,920"
    return f"2024-06-{1 + i // 86400:02} {clock(i % 86400):0>8},177 INFO step {i} | {figures}\n"


def unknown_json(i: int) -> str:
    return json.dumps({"step": i, "loss": 2 + 9 / (i + 1), "lr": 3e-4, "step_time_ms": 251.5 + i % 7}) + "\n"


def unknown_csv(i: int) -> str:
    return "step,elapsed,loss,lr\n" * (i == 0) + f"{i},{i / 4 + 0.125},{2 + 9 / (i + 1)},0.0003\n"


def no_progress(i: int) -> str:
    return other_output(i + 1)


def write(path: Path, line: Callable[[int], str], size: int) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, sys.maxsize, 1000):
            file.write("".join(map(line, range(start, start + 1000))))
            if file.tell() >= size:
                return


def read(path: Path) -> tuple[float, float]:
    """The processor's seconds, and the peak megabytes as traincast's own watcher sees them."""
    command = [
        TRAINCAST,
        "pilot",
        "--json",
        "--",
        "sh",
        "-c",
        '"$0" pilot "$1" >/dev/null 2>&1; :',
        TRAINCAST,
        str(path),
    ]
    scratch = {**os.environ, "TRAINCAST_HOME": str(path.parent)}
    observed = json.loads(subprocess.run(command, capture_output=True, check=True, env=scratch).stdout)[
        "observed"
    ]
    return observed["cpu_s"], observed["peak_host_bytes"] / 1e6


def main() -> None:
    kinds = [
        keras_bars,
        keras_lines,
        lightning,
        trainer,
        ketos,
        megatron,
        nvidia_smi,
        tensorboard,
        other_output,
    ]
    unknown = [unknown_text, unknown_json, unknown_csv, no_progress]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log"
        for kind in kinds + unknown:
            write(path, kind, SMALL_BYTES)
            small_megabytes = read(path)[1]
            write(path, kind, LARGE_BYTES)
            seconds, megabytes = min(read(path) for _ in range(2))
            print(
                f"pilot, {kind.__name__}: {path.stat().st_size / 1e6 / seconds:.0f} MB/s "
                f"(target {50 if kind in unknown else 100}); "
                f"{small_megabytes:.1f} MB of memory for 10 MB, {megabytes:.1f} MB for 100 MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
