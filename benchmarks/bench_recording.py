"""Records a fine-tune of Llama 3.1 8B with the Trainer, and forecasts it again from the saved step."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRAINCAST = Path(os.environ.get("TRAINCAST_BUILD", ROOT / "build")) / "traincast"
TARGET_S, TARGET_MB, TARGET_AGAIN_MS = 30, 2000, 50
CONFIG = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
SCRIPT = [
    sys.executable,
    str(ROOT / "tests" / "frameworks" / "scripts" / "trainer.py"),
    ".",
    "2048",
    "16",
    "0",
]
FLAGS = "--bf16 --gradient_checkpointing --per_device_train_batch_size 2 --gradient_accumulation_steps 4"


def run_s(folder: str, *arguments: str) -> float:
    start = time.perf_counter()
    environment = {
        **os.environ,
        "TRAINCAST_HOME": folder,
        "TRAINCAST_PYTHON": sys.executable,
        "HF_HUB_OFFLINE": "1",
    }
    subprocess.check_output([TRAINCAST, *arguments], cwd=folder, env=environment)
    return time.perf_counter() - start


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        first_s = run_s(folder, "trace", "--output", "step.json", "--", *SCRIPT, *FLAGS.split())
        again_ms = 1e3 * min(run_s(folder, "estimate", "step.json", "--device", "H100") for _ in range(5))
        size = Path(folder, "step.json").stat().st_size
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_mb, cpu_s = usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime
    print(f"record an 8B fine-tune: {first_s:.1f} s (target {TARGET_S}), {cpu_s:.1f} s of CPU")
    print(f"  {peak_mb:.0f} MB (target {TARGET_MB}), saved in {size / 1e3:.0f} kB")
    print(f"forecast it again: {again_ms:.0f} ms (target {TARGET_AGAIN_MS})")
    return int(first_s > TARGET_S or peak_mb > TARGET_MB or again_ms > TARGET_AGAIN_MS)


if __name__ == "__main__":
    sys.exit(main())
