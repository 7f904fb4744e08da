"""What to train, apart from how it is spread over workers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

Loss = Callable[[Any, Any], Tensor]


@dataclass
class Task:
    """A model, its optimizer and its data.

    `dataset` has a length and gives `(inputs, targets)` by index. Several inputs are a tuple or a dict of the
    model's arguments. `loss(outputs, targets)` gives a batch's mean; a list or dict of losses, one for each
    output, is summed. With `loss=None` a sample is the inputs alone, and the model returns its own loss.
    """

    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    loss: Loss | Sequence[Loss] | Mapping[str, Loss] | None
    dataset: Any
    collate: Callable[[list[Any]], Any] = default_collate
    schedule: Callable[[float], float] | None = None  # the share of the run done -> a learning-rate factor
    evaluate: Callable[[torch.nn.Module], Any] | None = None  # the command line prints its result at the end
    job: Mapping[str, Any] = field(default_factory=dict)  # job keys that name the model in stored statistics

    def batch_loss(self, batch: Any) -> Any:
        if self.loss is None:
            output = self._forward(batch)
            return output if isinstance(output, Tensor) else output["loss"]
        if not isinstance(batch, list | tuple) or len(batch) != 2:
            raise ValueError("each sample must be a pair (inputs, targets); put several inputs in a tuple")
        outputs, targets = self._forward(batch[0]), batch[1]
        if callable(self.loss):
            return self.loss(outputs, targets)
        if isinstance(self.loss, Mapping):
            return sum(loss(outputs[name], targets[name]) for name, loss in self.loss.items())
        if isinstance(outputs, Tensor) or not len(self.loss) == len(outputs) == len(targets):
            raise ValueError(f"{len(self.loss)} losses need a tuple of as many outputs, and as many targets")
        return sum(loss(*pair) for loss, *pair in zip(self.loss, outputs, targets, strict=True))

    def _forward(self, inputs: Any) -> Any:
        if isinstance(inputs, Mapping):
            return self.model(**inputs)
        return self.model(*inputs) if isinstance(inputs, list | tuple) else self.model(inputs)


def to_device(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device, non_blocking=True)
    if isinstance(value, Mapping):
        return {key: to_device(item, device) for key, item in value.items()}
    return [to_device(item, device) for item in value] if isinstance(value, list | tuple) else value
