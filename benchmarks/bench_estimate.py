"""How long a whole `estimate` command takes, and one job through --jobs."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

TRAINCAST = str(Path(os.environ.get("TRAINCAST_BUILD", "build")) / "traincast")
JOBS = 20_000


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([TRAINCAST, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def peak_megabytes(*arguments: str) -> float:
    """Read while the command waits for its next job: the kernel's own figure would include this Python."""
    command = [TRAINCAST, *arguments, "--jobs", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b"{}\n")
        process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def whole_command(*arguments: str) -> None:
    milliseconds = 1000 * statistics.median(seconds("estimate", *arguments) for _ in range(50))
    megabytes = peak_megabytes("estimate", *arguments)
    print(f"estimate {' '.join(arguments)}: {milliseconds:.1f} ms, {megabytes:.1f} MB (targets 10 ms, 30 MB)")


def many_jobs(layers: int, devices: int, layout: dict[str, object]) -> None:
    model = {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "hidden_size": 8192,
        "num_attention_heads": 64,
    }
    job = {
        "model": model,
        "device": "H100-SXM5-80GB",
        "devices": devices,
        "seq_len": 2048,
        "tokens": 1e12,
        **layout,
    }
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        for i in range(JOBS):
            print(json.dumps({**job, "batch_size": 1 + i % 16, "grad_accum": 1 + i // 16}), file=file)
        file.flush()
        each = min(seconds("estimate", "--jobs", file.name, "--json") for _ in range(3)) / JOBS
    print(f"estimate --jobs, {layers} layers on {devices:,} devices: {each * 1e6:.0f} µs a job (target 100)")


if __name__ == "__main__":
    whole_command("resnet50", "--device", "H100", "--samples", "1.28M", "--epochs", "90")
    whole_command("llama-3-70b", "--device", "H100", "--devices", "64", "--zero", "3", "--tokens", "1T")
    whole_command("resnet50", "--samples", "1.28M", "--epochs", "90")
    many_jobs(2, 1, {})
    many_jobs(126, 8, {})
    many_jobs(
        126, 16_384, {"tensor_parallel": 8, "pipeline_parallel": 16, "zero": 1, "framework": "megatron"}
    )
