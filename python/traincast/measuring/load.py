"""How much other work runs on the processors that we may use."""

import os
import time
from pathlib import Path

# The kernel counts in ticks of 10 ms, and an idle machine still runs its daemons.
LEAST_CORES, LEAST_SHARE, LEAST_SECONDS = 0.25, 0.05, 0.05
IDLE_COLUMNS = (3, 4)  # idle and iowait, of the eight that add up to a processor's time
CORES_FOR_A_GPU = 2  # one launches the forward kernels, and another the backward ones


def busy_seconds(stat: str, processors: set[int]) -> float:
    """From the text of /proc/stat. Time that a hypervisor took counts as busy."""
    names = {f"cpu{index}" for index in processors}
    rows = (line.split() for line in stat.splitlines())
    ticks = (
        int(n) for row in rows if row[0] in names for i, n in enumerate(row[1:9]) if i not in IDLE_COLUMNS
    )
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def is_busy(other_cores: float, processors: int, on_gpu: bool) -> bool:
    spare = processors - CORES_FOR_A_GPU if on_gpu else LEAST_SHARE * processors
    return other_cores > max(LEAST_CORES, spare)


class Load:
    """Watches from its making until `summary`. Only Linux tells."""

    def __init__(self) -> None:
        self._processors = os.sched_getaffinity(0) if Path("/proc/stat").exists() else set()
        self._started, self._others_s = time.perf_counter(), self._others()

    def _others(self) -> float:
        if not self._processors:
            return 0
        children = os.times()
        own_s = time.process_time() + children.children_user + children.children_system
        return busy_seconds(Path("/proc/stat").read_text(), self._processors) - own_s

    def summary(self, on_gpu: bool) -> dict[str, float | bool]:
        others_s, wall_s = self._others() - self._others_s, time.perf_counter() - self._started
        if not self._processors or wall_s < LEAST_SECONDS:
            return {}
        cores = max(0.0, others_s / wall_s)
        busy = others_s >= LEAST_SECONDS and is_busy(cores, len(self._processors), on_gpu)
        return {"other_cores": cores, "busy": busy}
