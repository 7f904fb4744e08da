"""Parameter averaging on torch.distributed, for slow networks and workers that come and go."""

from .averaging import ParameterAveraging
from .checkpoints import CheckpointError
from .task import Task
from .trainer import Revoked, Round, Trainer, join

__all__ = ["CheckpointError", "ParameterAveraging", "Revoked", "Round", "Task", "Trainer", "join"]
