"""The `traincast` command that pip installs. It hands over to the C program."""

import os
import signal
import sys

from traincast._places import native_file, offer_this_interpreter


def main() -> None:
    program = native_file("traincast")
    if program is None:
        sys.exit("traincast: the program is not built; run `make`, or install traincast with pip")
    offer_this_interpreter()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
