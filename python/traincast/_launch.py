"""python _launch.py MODULE [ARGUMENT...]: how the C library runs one of this package's modules.

Only this package is made importable. The folder above it may be the site-packages of another interpreter.
"""

import importlib.util
import os
import runpy
import sys

EXPLAINED_STATUS = 69  # src/external/python.c shows the last line of standard error as it is


def leave(message: str) -> None:
    print(f"\n{message}", file=sys.stderr, flush=True)
    os._exit(EXPLAINED_STATUS)


def import_package(folder: str) -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = importlib.util.spec_from_file_location("traincast", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["traincast"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["traincast"])


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        leave(f"{sys.executable} is older than Python 3.10; set TRAINCAST_PYTHON to a newer interpreter")
    import_package(os.path.dirname(os.path.realpath(__file__)))
    from traincast._channel import explain_missing

    del sys.argv[0]
    try:
        runpy.run_module(f"traincast.{sys.argv[0]}", run_name="__main__", alter_sys=True)
    except ModuleNotFoundError as missing:
        leave(explain_missing(missing))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
