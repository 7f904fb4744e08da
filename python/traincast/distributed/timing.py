"""Where each worker's time goes. `traincast timeline` draws the file and reasons from it."""

from __future__ import annotations

import json
import sys
import time
import warnings
from collections import deque
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

import traincast

VERSION = 1
PHASES = ("data_s", "compute_s", "update_s", "waiting_s", "exchange_s")
ROUNDS_KEPT = 1000


class Statistics:
    """Times every phase if there is a file to write, and otherwise does nothing."""

    def __init__(self, path: Path | None, device: torch.device) -> None:
        self._path = path
        self._device = device
        self._own = dict.fromkeys(PHASES, 0.0)
        self._mark = time.perf_counter()
        self._rounds = 0
        self._timeline: deque[dict[str, Any]] = deque(maxlen=ROUNDS_KEPT)
        self._workers: list[Any] = [None] * dist.get_world_size()
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)  # better to fail now than after the run
            name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
            dist.all_gather_object(self._workers, {"device": name})

    def begin_round(self) -> None:
        self._own = dict.fromkeys(PHASES, 0.0)
        self._mark = time.perf_counter()

    def end(self, phase: str) -> None:
        if self._path:
            if self._device.type == "cuda":
                torch.cuda.synchronize(self._device)
            now = time.perf_counter()
            self._own[phase] += now - self._mark
            self._mark = now

    def wait_for_all(self) -> None:
        """Without this, waiting would pass for a slow exchange."""
        if self._path:
            dist.barrier()
            self.end("waiting_s")

    def end_round(self, number: int, steps: int, samples: int) -> None:
        if not self._path:
            return
        own = {"steps": steps, "samples": samples, **self._own}
        sent = torch.tensor(list(own.values()), dtype=torch.float64, device=self._device)
        received = [torch.empty_like(sent) for _ in self._workers]
        dist.all_gather(received, sent)
        rows = [
            {key: type(own[key])(value) for key, value in zip(own, row.tolist(), strict=True)}
            for row in received
        ]
        self._rounds += 1
        self._timeline.append({"round": number, "workers": rows})
        for totals, row in zip(self._workers, rows, strict=True):
            totals.update({key: totals.get(key, 0) + value for key, value in row.items()})

    def publish(self, job: dict[str, Any], exchange_bytes: int) -> None:
        """Writes the JSON and, beside it, the page; stores a record; prints the summary."""
        if not self._path or not self._rounds:
            return
        statistics = {
            "version": VERSION,
            "job": job,
            "exchange_bytes": exchange_bytes,
            "rounds": self._rounds,
            "workers": self._workers,
            "timeline": list(self._timeline),
        }
        partial = self._path.with_name(self._path.name + ".partial")
        partial.write_text(json.dumps(statistics) + "\n", encoding="utf-8")
        partial.replace(self._path)
        try:
            page = self._path.with_name(self._path.name.removesuffix(".json") + ".html")
            print(traincast.run("timeline", str(self._path), html=str(page), save=True), file=sys.stderr)
        except Exception as error:  # the trained model matters more than its chart
            warnings.warn(f"{self._path} is written, but was not drawn or stored: {error}", stacklevel=1)
