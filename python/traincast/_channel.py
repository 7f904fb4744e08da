"""A module's side of src/external/python.h: one JSON value a line, each way."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

MARK = "\x1e"
DISTRIBUTIONS = {"sklearn": "scikit-learn", "yaml": "pyyaml", "PIL": "pillow", "cv2": "opencv-python"}


class Channel:
    """Takes over standard input and output, so that a model's own `print` or `input` cannot disturb them."""

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), encoding="utf-8")
        self._output = os.fdopen(os.dup(1), "w", encoding="utf-8")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def __iter__(self) -> Iterator[Any]:
        """Each message, until the library closes our input."""
        return (json.loads(line) for line in self._input)

    def send(self, message: Any) -> None:
        self._output.write(MARK + json.dumps(message, separators=(",", ":")) + "\n")
        self._output.flush()


def explain_missing(missing: ModuleNotFoundError) -> str:
    package = (missing.name or "").partition(".")[0]
    if not package or package in sys.modules:
        return f"{sys.executable}: {missing}"
    return (
        f"{sys.executable} lacks the package {package}; install it (`{sys.executable} -m pip install "
        f"{DISTRIBUTIONS.get(package, package)}`), or set TRAINCAST_PYTHON to an interpreter that has it"
    )
