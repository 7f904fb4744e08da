"""How long a whole `estimate` command takes, and one job through --jobs, beside release 0.1.0."""

import json
import subprocess
import tempfile
from pathlib import Path

from released import CURRENT, compare

JOBS = 5_000


def peak_megabytes(*arguments: str) -> float:
    """Read while the command waits for its next job: the kernel's own figure would include this Python."""
    command = [str(CURRENT), *arguments, "--jobs", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b"{}\n")
        process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def whole_command(*arguments: str) -> None:
    title = f"estimate {' '.join(arguments)}, in {peak_megabytes('estimate', *arguments):.1f} MB"
    compare(title, ["estimate", *arguments], rounds=100)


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
        title = f"estimate --jobs, each job of {layers} layers on {devices:,} devices"
        compare(title, ["estimate", "--jobs", file.name, "--json"], 3, "µs", 1e6 / JOBS)


if __name__ == "__main__":
    whole_command("resnet50", "--device", "H100", "--samples", "1.28M", "--epochs", "90")
    whole_command("llama-3-70b", "--device", "H100", "--devices", "64", "--zero", "3", "--tokens", "1T")
    whole_command("resnet50", "--samples", "1.28M", "--epochs", "90")
    many_jobs(2, 1, {})
    many_jobs(126, 8, {})  # these do not fit, so each gets advice
    many_jobs(
        126, 16_384, {"tensor_parallel": 8, "pipeline_parallel": 16, "zero": 1, "framework": "megatron"}
    )
