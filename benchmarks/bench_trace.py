"""Times first traces from the shell, Python's start-up included, and then the same from the cache."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAINCAST = (
    Path(os.environ.get("TRAINCAST_BUILD", Path(__file__).resolve().parent.parent / "build")) / "traincast"
)
TARGET_S, TARGET_MB = 20, 1500
MODULE = """
import transformers

def build():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig())  # the defaults are the 7B's
"""
PIPELINE = {
    "_class_name": "Flux2Pipeline",
    "transformer": ["diffusers", "Flux2Transformer2DModel"],
    "vae": ["diffusers", "AutoencoderKLFlux2"],
    "parts": {"transformer": {}, "vae": {}},
}
MODELS = {
    "Llama 2 7B as a module": ["llama.py:build", "--seq-len", "2048"],
    "DeepSeek-V3.2's config": ["transformers:deepseek_v32", "--seq-len", "8192"],
    "Qwen3-Next's config": ["transformers:qwen3_next", "--seq-len", "8192"],
    "FLUX.2's VAE and denoiser": [json.dumps(PIPELINE), "--input", "3,1024,1024"],
}


def describe(folder: str, arguments: list[str]) -> tuple[float, float, float]:
    """Seconds by the clock and of CPU, and the largest process's MB."""
    start = time.perf_counter()
    environment = {**os.environ, "TRAINCAST_HOME": folder, "TRAINCAST_PYTHON": sys.executable}
    command = [str(TRAINCAST), "describe", *arguments, "--json"]
    process = subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "llama.py").write_text(MODULE)
        for name, arguments in MODELS.items():
            (first_s, cpu_s, peak_mb), (cached_s, *_) = (describe(folder, arguments) for _ in range(2))
            print(
                f"trace {name}: {first_s:.1f} s (target {TARGET_S}; {cpu_s:.1f} s of CPU), {peak_mb:.0f} MB "
                f"(target {TARGET_MB}); {1e3 * cached_s:.0f} ms from the cache"
            )
            missed |= first_s > TARGET_S or peak_mb > TARGET_MB
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
