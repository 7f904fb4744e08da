"""Finds the library and the command: in the wheel, in an installation, or in a checkout's build."""

import os
import sys

PACKAGE = os.path.dirname(os.path.realpath(__file__))


def native_file(*names: str) -> str | None:
    checkout = os.path.join(PACKAGE, "..", "..")
    prefix = os.path.join(checkout, "..", "..")  # PREFIX/share/traincast/python/traincast
    folders = [os.path.join(PACKAGE, "_native")]
    if os.path.exists(os.path.join(checkout, "CMakeLists.txt")):
        folders.append(os.environ.get("TRAINCAST_BUILD") or os.path.join(checkout, "build"))
    elif os.path.basename(os.path.normpath(checkout)) == "traincast":
        triplet = getattr(sys.implementation, "_multiarch", "")
        folders += [os.path.join(prefix, folder) for folder in ("bin", "lib", "lib64", f"lib/{triplet}")]
    paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders for name in names)
    return next(filter(os.path.isfile, paths), None)


def offer_this_interpreter() -> None:
    """For the work that needs a framework, unless TRAINCAST_PYTHON names another."""
    os.environ["TRAINCAST_INSTALLER_PYTHON"] = sys.executable or ""
