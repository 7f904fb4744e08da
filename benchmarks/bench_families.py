"""How long a whole `estimate` takes for each built-in Hugging Face model, and by a hub name."""

import json
import statistics
import subprocess

from command import seconds
from released import CURRENT


def milliseconds(model: str) -> float:
    return 1000 * statistics.median(
        seconds("estimate", model, "--device", "H100", "--batch-size", "1") for _ in range(9)
    )


def main() -> None:
    models = json.loads(subprocess.check_output([CURRENT, "models", "--json"]))
    times = {name: milliseconds(name) for name, model in models.items() if (model["family"] or "").islower()}
    slowest = max(times, key=times.__getitem__)
    print(f"{len(times)} built-in names: median {statistics.median(times.values()):.1f} ms,", end=" ")
    print(f"slowest {times[slowest]:.1f} ms ({slowest}) (target 10 ms)")
    for model in ("Qwen/Qwen3-4B-Instruct-2507", "resnet50"):
        print(f"{model}: {milliseconds(model):.1f} ms (target 10 ms)")


if __name__ == "__main__":
    main()
