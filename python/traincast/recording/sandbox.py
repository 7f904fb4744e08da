"""The kernel's means of keeping a process and its children from changing anything. Linux only.

They guard against a script's ordinary work, such as overwriting a checkpoint, and not against an attacker.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import socket
import struct
import sys

_libc = ctypes.CDLL(None, use_errno=True)

_CLONE_NEWNS, _CLONE_NEWIPC, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x8000000, 0x10000000, 0x40000000
_MS_PRIVATE, _MOUNT_ATTR_RDONLY, _AT_FDCWD, _AT_RECURSIVE = 1 << 18, 1, -100, 0x8000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_MOUNT_SETATTR, _LANDLOCK_CREATE, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT = 442, 444, 445, 446
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38

# Landlock's rights, and the version of its interface that brought each.
_WRITE_FILE, _MAKE_AND_REMOVE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_CONNECT_TCP, _SCOPE_SOCKETS_AND_SIGNALS = 1 << 1, 3
_REFER_SINCE, _TRUNCATE_SINCE, _NETWORK_SINCE, _SCOPES_SINCE = 2, 3, 4, 6
_DEVICES = ("/dev/null", "/dev/zero", "/dev/tty", "/dev/ptmx", "/dev/pts")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _syscall(*words: int | bytes | None) -> int:
    return _checked(_libc.syscall(*(ctypes.c_long(w) if isinstance(w, int) else w for w in words)))


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, 9)


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS | _CLONE_NEWNET | _CLONE_NEWIPC))
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    attributes = struct.pack("4Q", _MOUNT_ATTR_RDONLY, 0, _MS_PRIVATE, 0)
    _syscall(_MOUNT_SETATTR, _AT_FDCWD, b"/", _AT_RECURSIVE, attributes, len(attributes))


def _mount(kind: str, target: str, options: str = "") -> None:
    _checked(
        _libc.mount(kind.encode(), os.fsencode(target), kind.encode(), ctypes.c_ulong(0), options.encode())
    )


def _has_namespaces(scratch: str) -> bool:
    """Tried in a child: some systems grant a namespace and then no rights in it, and there is no way back."""
    if sys.platform != "linux":
        return False
    if (child := os.fork()) == 0:
        try:
            _unshare()
            _mount("tmpfs", scratch)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _overlay_roots(places: list[str]) -> list[str]:
    """The highest folder over each place that can take an overlay: no mount below, no stranger's between."""
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        mounts = [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), line.split()[4]) for line in table]

    def is_whole(folder: str) -> bool:
        return not any(mount != folder and is_within(mount, folder) for mount in mounts)

    def is_ours(folder: str) -> bool:
        facts = os.stat(folder)
        return (facts.st_uid, facts.st_gid) == (os.getuid(), os.getgid())

    roots = set()
    for place in map(os.path.realpath, places):
        while not os.path.isdir(place):
            place = os.path.dirname(place)
        while place != "/" and is_ours(place) and is_whole(os.path.dirname(place)):
            place = os.path.dirname(place)
        if is_whole(place) and not place.startswith(("/proc", "/sys")):
            roots.add(place)
    return [root for root in roots if not any(other != root and is_within(root, other) for other in roots)]


def isolate(scratch: str, places: list[str]) -> list[str] | None:
    """Leaves the network, makes every file read-only, and lays memory over the folders around `places`.

    Returns the folders in which writes now go to that memory, or None if this system has no namespaces.
    """
    if not _has_namespaces(scratch):
        return None
    roots, here, overlaid = _overlay_roots(places), os.getcwd(), [scratch]
    _unshare()
    _mount("tmpfs", scratch)
    layers = os.open(scratch, os.O_PATH)  # an overlay may come to hide the path
    for number, root in enumerate(roots):
        with contextlib.suppress(OSError):  # the folder then stays read-only
            upper, work = (f"/proc/self/fd/{layers}/{name}{number}" for name in ("upper", "work"))
            os.mkdir(upper)
            os.mkdir(work)
            os.setxattr(work, "user.traincast", b"")  # overlays need these, and tmpfs has them from Linux 6.6
            lower = os.open(root, os.O_PATH)
            _mount(
                "overlay", root, f"lowerdir=/proc/self/fd/{lower},upperdir={upper},workdir={work},userxattr"
            )
            overlaid.append(root)
    if "/dev/shm" not in overlaid:
        with contextlib.suppress(OSError):
            _mount("tmpfs", "/dev/shm")
    os.chdir(here)
    return overlaid


def restrict(writable: list[str], port: int | None) -> bool:
    """With Landlock, refuses writes elsewhere, signals to other processes, and TCP but to `port` if given.

    False if this system cannot keep files from being changed so.
    """
    try:
        version = _syscall(_LANDLOCK_CREATE, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        version = 0
    if not version:
        return False
    on_files = _WRITE_FILE | _TRUNCATE * (version >= _TRUNCATE_SINCE)
    on_folders = on_files | _MAKE_AND_REMOVE | _REFER * (version >= _REFER_SINCE)
    network = _CONNECT_TCP if port and version >= _NETWORK_SINCE else 0
    handled = struct.pack("3Q", on_folders, network, _SCOPE_SOCKETS_AND_SIGNALS * (version >= _SCOPES_SINCE))
    rules = _syscall(_LANDLOCK_CREATE, handled, len(handled), 0)
    for path in filter(os.path.exists, (*writable, "/dev/shm", *_DEVICES)):
        place = os.open(path, os.O_PATH)
        rights = on_folders if os.path.isdir(path) else on_files
        _syscall(_LANDLOCK_ADD_RULE, rules, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    if network:
        _syscall(_LANDLOCK_ADD_RULE, rules, 2, struct.pack("2Q", network, port), 0)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _syscall(_LANDLOCK_RESTRICT, rules, 0)
    os.close(rules)
    return version >= _TRUNCATE_SINCE
