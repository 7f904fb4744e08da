"""A model's own PyTorch code, where it is at hand. Without it, a replica of the model's graph is trained."""

from typing import Any


def load_original(job: dict[str, Any], graph: Any) -> Any:
    return None
