"""Keeps one job's use of the host's memory from touching the next job, or the rest of the machine."""

import contextlib
import ctypes
import gc
import re
import resource
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LIBC = ctypes.CDLL(None)


def _read_bytes(path: str, key: str) -> int | None:
    try:
        found = re.search(rf"^{key}:\s*(\d+) kB", Path(path).read_text(errors="replace"), re.MULTILINE)
    except OSError:
        return None
    return 1024 * int(found[1]) if found else None


def _tell_kernel(name: str, value: str) -> None:
    with contextlib.suppress(OSError):  # only Linux has these
        Path("/proc/self", name).write_text(value)


def resident_bytes() -> int | None:
    return _read_bytes("/proc/self/status", "VmRSS")


def peak_bytes() -> int | None:
    return _read_bytes("/proc/self/status", "VmHWM")


def prepare() -> None:
    _tell_kernel("oom_score_adj", "1000")  # if something must be killed, let it be us
    if hasattr(LIBC, "mallopt"):
        # glibc moves these as a process runs, which would make a job's time depend on the jobs before it.
        LIBC.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        LIBC.mallopt(M_TRIM_THRESHOLD, 1 << 30)


def limit(most_bytes: int) -> None:
    """Makes an allocation beyond the free memory fail, where it would have set the machine swapping."""
    mapped, free = _read_bytes("/proc/self/status", "VmData"), _read_bytes("/proc/meminfo", "MemAvailable")
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if mapped and free and soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (mapped + min(free, most_bytes), hard))


def start_afresh() -> None:
    gc.collect()
    if hasattr(LIBC, "malloc_trim"):
        LIBC.malloc_trim(0)
    _tell_kernel("clear_refs", "5")  # resets the peak
