"""The checkout's Python package, for tests that call it in their own process."""

import sys

from support import ROOT

sys.path.insert(0, str(ROOT / "python"))

import traincast

__all__ = ["traincast"]
