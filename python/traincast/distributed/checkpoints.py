"""A folder of numbered checkpoints, each whole or absent."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import uuid
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

VERSION = 1
KEPT = 3
_NAME = re.compile(r"checkpoint-(\d+)\.pt")


class CheckpointError(Exception):
    """The checkpoints cannot be used, and starting afresh would lose them."""


class Checkpoints:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def save(self, number: int, state: dict[str, Any]) -> None:
        path = self.folder / f"checkpoint-{number:09d}.pt"
        partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                torch.save({"version": VERSION, **state}, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        self._sync_folder()
        for _, old in self._newest_first()[KEPT:]:
            old.unlink(missing_ok=True)
        for abandoned in self.folder.glob("checkpoint-*.partial"):
            abandoned.unlink(missing_ok=True)

    def load_together(self) -> dict[str, Any] | None:
        """Every worker gets the newest sound checkpoint, read by the first worker that can see it."""
        newest: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(newest, max((number for number, _ in self._newest_first()), default=-1))
        reader = newest.index(max(newest))
        found: list[Any] = [None]
        if dist.get_rank() == reader:
            try:
                found = [self.load()]
            except (CheckpointError, OSError) as error:
                found = [CheckpointError(str(error))]
        dist.broadcast_object_list(found, reader)
        state: dict[str, Any] | CheckpointError | None = found[0]
        if isinstance(state, CheckpointError):
            raise state
        return state

    def load(self) -> dict[str, Any] | None:
        damaged: list[Path] = []
        for _, path in self._newest_first():
            state = _read(path)
            if state is None:
                damaged.append(path)
                continue
            for bad in damaged:
                # Renamed, or its higher number would push sound checkpoints out.
                bad.replace(bad.with_suffix(".damaged"))
                warnings.warn(f"{bad} is damaged and was set aside; resuming from {path.name}", stacklevel=2)
            return state
        if damaged:
            raise CheckpointError(f"every checkpoint in {self.folder} is damaged; move them to start afresh")
        return None

    def _newest_first(self) -> list[tuple[int, Path]]:
        matches = ((_NAME.fullmatch(path.name), path) for path in self.folder.iterdir())
        return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)

    def _sync_folder(self) -> None:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # mounted buckets cannot do this
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _read(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged."""
    with path.open("rb") as file:
        try:
            # torch.load does not check the CRCs that torch.save wrote.
            if zipfile.ZipFile(file).testzip() is not None:
                return None
        except Exception:  # a broken archive raises many kinds
            return None
        file.seek(0)
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except RuntimeError:  # PyTorch's reader is stricter about the archive's headers
            return None
        except pickle.UnpicklingError as error:
            raise CheckpointError(f"{path} holds more than tensors and plain values: {error}") from error
    if not isinstance(state, dict) or not isinstance(state.get("version"), int):
        raise CheckpointError(f"{path} was not written by this trainer; choose another folder")
    if state["version"] > VERSION:
        raise CheckpointError(f"{path} is of version {state['version']}; upgrade traincast to resume it")
    return state
