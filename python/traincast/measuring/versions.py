"""Reports the installed frameworks for `traincast env`, without the seconds that importing them takes."""

import platform
from importlib import metadata

from traincast._channel import Channel

DISTRIBUTIONS = {
    "pytorch": ["torch"],
    "tensorflow": ["tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-macos", "tf-nightly"],
    "keras": ["keras"],
    "transformers": ["transformers"],
    "torchvision": ["torchvision"],
    "timm": ["timm"],
}


def installed_version(distributions: list[str]) -> str | None:
    for name in distributions:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None


def frameworks() -> dict[str, str | None]:
    found = {name: installed_version(distributions) for name, distributions in DISTRIBUTIONS.items()}
    return {"python": platform.python_version(), **found}


if __name__ == "__main__":
    Channel().send(frameworks())
