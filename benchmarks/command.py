"""Times one run of the built command."""

import subprocess
import time

from released import CURRENT


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([CURRENT, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start
