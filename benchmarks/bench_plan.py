"""How long a whole `plan` command takes over every built-in offer, beside release 0.1.0."""

from released import compare

LLAMA = "llama-3-70b --seq-len 8192 --tokens 100B --global-batch 1024 --max-devices 1024"


def measure(arguments: str) -> None:
    compare(f"plan {arguments}", ["plan", *arguments.split(), "--json"], rounds=5)


if __name__ == "__main__":
    for limits in ("", " --deadline 30d", " --minimize time", " --market spot"):
        measure(LLAMA + limits)
        measure(f"{LLAMA} --framework megatron{limits}")  # with tensor, pipeline and context parallelism
    measure("resnet50 --samples 1.28M --epochs 90 --global-batch 1024")
