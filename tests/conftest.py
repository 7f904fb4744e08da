import sys

import pytest


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must name each test alike, and the bytes of an archive hold the time it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def traincast_home(tmp_path, monkeypatch):
    """Each test gets its own store and caches, and this interpreter for work that needs a framework."""
    home = tmp_path / "traincast-home"
    monkeypatch.setenv("TRAINCAST_HOME", str(home))
    monkeypatch.setenv("TRAINCAST_PYTHON", sys.executable)
    monkeypatch.delenv("COLUMNS", raising=False)  # which pytest-xdist may set
    # A sanitizer's report must not pass for the exit status of bad input.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=86")
    monkeypatch.setenv("UBSAN_OPTIONS", "exitcode=86:print_stacktrace=1")
    return home
