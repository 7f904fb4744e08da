"""Times real training on the GPU at hand, and prints the error of each forecast.

It needs a built traincast, PyTorch, transformers, peft and timm, and no network. A piece stops within
ten minutes, and adds its records to a file that `traincast validate` and `db import` read."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("TRAINCAST_BUILD", HERE.parent.parent / "build"))
TRAINCAST = str(HERE / "bin/traincast" if (HERE / "bin").is_dir() else BUILD / "traincast")
PIECE_S = 540
Json = dict[str, Any]
Case = tuple[str, Callable[[], Json]]  # a name, and what gives its record


def llama(layers: int, width: int, inner: int, heads: int, kv_heads: int, vocab: int) -> Json:
    return {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocab,
        "tie_word_embeddings": True,
    }


class Bench:
    def __init__(self, tiny: bool, home: str) -> None:
        self.tiny, self.deadline = tiny, time.monotonic() + PIECE_S
        self.env = {
            **os.environ,
            "TRAINCAST_HOME": home,
            "TRAINCAST_PYTHON": sys.executable,
            "HF_HUB_OFFLINE": "1",
        }
        self.device = json.loads(self.call(TRAINCAST, "devices", "local", "--json"))[0]
        self.on_gpu = bool(json.loads(self.call(TRAINCAST, "env", "--json"))["gpus"])
        self.amp = "amp-bf16" if self.device["bf16"] else "amp-fp16" if self.device["fp16"] else "fp32"

    def call(self, *command: str, stdin: str = "") -> str:
        left_s = max(1, self.deadline - time.monotonic())
        done = subprocess.run(
            command, input=stdin, env=self.env, text=True, capture_output=True, timeout=left_s, check=False
        )
        if done.returncode:
            raise RuntimeError((done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1])
        return done.stdout

    def answer(self, command: str, job: Json, *flags: str) -> Json:
        return dict(
            json.loads(self.call(TRAINCAST, command, "--json", "--job", "-", *flags, stdin=json.dumps(job)))
        )

    def measured(self, job: Json) -> Callable[[], Json]:
        flags = ("--trials", "1", "--max-time", "0.05" if self.tiny else "2")

        def run() -> Json:
            self.answer("measure", job, *flags)
            return dict(json.loads(self.call(TRAINCAST, "db", "export").splitlines()[-1]))

        return run

    def record(self, job: Json, printed: str) -> Json:
        report = json.loads(printed.splitlines()[-1])
        device = self.device["device"] if self.on_gpu else "cpu"
        return {"job": {**job, **report["job"], "device": device}, "measured": report["measured"]}

    def kernels(self) -> Iterator[Case]:
        """Stacks of one layer, so that one kernel and its two gradients take the time."""
        common = {"precision": self.amp, "optimizer": "none", "loss": "mse"}
        for rows, width in [(8, 32)] if self.tiny else [(256, 1024), (4096, 1024), (512, 8192), (8192, 4096)]:
            layers = [{"type": "Dense", "units": width}] * 8
            job = {"model": {"layers": layers}, "input": [width], "batch_size": rows, **common}
            yield f"matmul {rows}x{width}x{width}", self.measured(job)
        for side, channels, kernel in (
            [] if self.tiny else [(56, 64, 3), (28, 256, 1), (14, 512, 3), (7, 2048, 1)]
        ):
            layers = [{"type": "Conv2D", "filters": channels, "kernel_size": kernel, "padding": "same"}] * 8
            job = {"model": {"layers": layers}, "input": [channels, side, side], "batch_size": 128, **common}
            yield f"conv {kernel}x{kernel}, {channels} channels at {side}", self.measured(job)
        for length in [] if self.tiny else [512, 2048, 8192]:
            job = {"model": llama(4, 2048, 64, 16, 16, 256), "seq_len": length, "batch_size": 16384 // length}
            yield f"attention over {length}", self.measured({**job, **common, "trainer": "plain"})

    def images(self) -> Iterator[Case]:
        if self.tiny:
            yield "resnet32-cifar", self.measured({"model": "resnet32-cifar", "batch_size": 2})
            return
        names = (
            "resnet50 convnext_tiny efficientnet_b0 mobilenetv3_large_100 regnety_032 vit_base_patch16_224"
        )
        for layout in ("channels_last", "contiguous"):
            for name in [*names.split(), "swin_tiny_patch4_window7_224"]:
                job = {
                    "model": f"timm:{name}",
                    "batch_size": 128,
                    "precision": self.amp,
                    "memory_format": layout,
                }
                yield f"{name}, {layout}", self.measured(job)

    def tunes(self, **keys: Any) -> Iterator[Case]:
        """Models of the sizes of SmolLM2-360M and of Llama 3.2, with random weights."""
        models = {
            "360M": llama(32, 960, 2560, 15, 5, 49152),
            "1B": llama(16, 2048, 8192, 32, 8, 128256),
            "3B": llama(28, 3072, 8192, 24, 8, 128256),
        }
        shapes = [(1, 512, "none"), (4, 1024, "none"), (4, 2048, "full")]
        if self.tiny:
            models, shapes = {"tiny": llama(2, 32, 64, 4, 2, 128)}, [(2, 16, "full")]
        for batch, length, recompute in shapes:
            for name, model in models.items():
                job = {"model": model, "batch_size": batch, "seq_len": length, "recompute": recompute, **keys}
                job["precision"] = "bf16" if self.amp == "amp-bf16" else "fp32"
                command = (sys.executable, str(HERE / "fine_tune.py"), json.dumps(job))
                yield f"{name}, {batch}x{length}, recompute {recompute}", self.later(job, command)

    def later(self, job: Json, command: tuple[str, ...]) -> Callable[[], Json]:
        return lambda: self.record(job, self.call(*command))

    def full(self) -> Iterator[Case]:
        return self.tunes()

    def lora(self) -> Iterator[Case]:
        return self.tunes(lora_rank=16, lora_targets=["all-linear"])

    def scripts(self) -> Iterator[Case]:
        sizes = {"encoder": (32, 512), "unet": (32, 64), "lstm": (64, 512)}
        for network, (batch, width) in ({"encoder": (2, 16)} if self.tiny else sizes).items():
            command = (sys.executable, str(HERE / "train.py"), network, str(batch), str(width))

            def run(command: tuple[str, ...] = command) -> Json:
                step = json.loads(self.call(TRAINCAST, "trace", "--json", "--", *command))
                return self.record({"model": step}, self.call(*command))

            yield network, run


def compared(forecast: float | None, measured: float | None, unit: float, name: str) -> str:
    if not forecast or not measured:
        return ""
    return f"  {measured / unit:9.2f} {name}, forecast {forecast / measured - 1:+5.0%}"


def run_piece(bench: Bench, piece: str, output: Path) -> bool:
    """Whether every case that was tried gave a record."""
    errors, whole = [], True
    for name, run in getattr(bench, piece)():
        try:
            record = {**run(), "source": "traincast", "id": f"{bench.device['device']}/{piece}/{name}"}
            if piece == "scripts" and not bench.on_gpu:  # a script is recorded as it would run on a GPU
                step_s = bench.answer("estimate", {**record["job"], "device": "L4"})["step_s"]
                print(f"{name}: ran here; {step_s * 1e3:.2f} ms forecast for an L4, so there is no record")
                continue
            with output.open("a") as file:
                print(json.dumps(record), file=file)
            forecast, measured = bench.answer("estimate", record["job"]), record["measured"]
        except subprocess.TimeoutExpired:
            print(f"{name}: the piece's time is up")
            break
        except RuntimeError as error:
            print(f"{name}: FAILED: {error}")
            whole = False
            continue
        line = compared(forecast["step_s"], measured.get("step_s"), 1e-3, "ms")
        if bench.on_gpu:
            line += compared(forecast["memory_allocated_bytes"], measured.get("memory_bytes"), 2**30, "GiB")
        if measured.get("step_s"):
            errors.append(abs(forecast["step_s"] / measured["step_s"] - 1))
        else:
            line = f"  {record.get('error', 'out of memory')}; forecast fits: {forecast['fits']}"
        print(f"{name:44}{line}", flush=True)
    if errors:
        print(f"{piece} on {bench.device['device']}: median error {statistics.median(errors):.0%}")
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("piece", choices=["kernels", "images", "full", "lora", "scripts"])
    parser.add_argument("--output", type=Path, default=Path("gpu-records.jsonl"))
    parser.add_argument("--tiny", action="store_true", help="one small case, to try the script on a CPU")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        bench = Bench(arguments.tiny, home)
        if not bench.on_gpu and not arguments.tiny:
            sys.exit("traincast finds no GPU here; --tiny tries the script on the CPU")
        sys.exit(not run_piece(bench, arguments.piece, arguments.output))


if __name__ == "__main__":
    main()
