"""Where no overlay takes a script's writes, Python sends them to a scratch folder, and reads them back.

What goes round these functions is refused: by the kernel if it can, and else by an audit hook.
"""

import builtins
import contextlib
import errno
import io
import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .patching import on_import, wraps
from .sandbox import is_within

Function = Callable[..., Any]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_lstat, _stat, _mkdir, _listdir, _readlink, _open = (
    os.lstat,
    os.stat,
    os.mkdir,
    os.listdir,
    os.readlink,
    io.open,
)

# Audit events that change a file, with the places of its path and of that path's folder descriptor.
_CHANGES = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.truncate": [(0, None)],
    "os.setxattr": [(0, None)],
}
_STARTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}


def _exists(path: str, look: Function = _lstat) -> bool:
    try:
        look(path)
    except OSError:
        return False
    return True


def _resolved(path: str, follow: bool, hops: int = 40) -> str:
    """realpath, without the functions that are replaced here."""
    done, parts = "/", os.path.join(os.getcwd(), path).rstrip("/").split("/")
    for number, part in enumerate(parts, 1):
        done = os.path.normpath(os.path.join(done, part))
        if hops and (follow or number < len(parts)) and not done.startswith(("/proc/", "/dev/")):
            with contextlib.suppress(OSError):
                done = _resolved(os.path.join(os.path.dirname(done), _readlink(done)), True, hops - 1)
    return done


class Shadow:
    def __init__(self, scratch: str, writable: list[str]) -> None:
        self.root = os.path.join(scratch, "files")
        self.writable = writable
        self.removed: set[str] = set()
        self.is_empty = True

    def guarded(self, path: Any, follow: bool = True) -> str | None:
        """The whole path, if writing there would change one of the user's files."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        whole = _resolved(os.fsdecode(path), follow)
        is_device = whole.startswith(("/proc/", "/dev/")) and not is_within(whole, "/dev/shm")
        return None if is_device or any(is_within(whole, folder) for folder in self.writable) else whole

    def _is_removed(self, whole: str) -> bool:
        return any(is_within(whole, gone) for gone in self.removed)

    def to_read(self, path: Any) -> Any:
        if self.is_empty or not (whole := self.guarded(path)):
            return path
        return self.root + whole if _exists(self.root + whole) or self._is_removed(whole) else path

    def to_write(self, path: Any, keep: bool = False, follow: bool = True) -> Any:
        """With `keep`, what the file holds is copied first."""
        if not (whole := self.guarded(path, follow)):
            return path
        if _exists(self.to_read(os.path.dirname(whole)), _stat):
            made = ""
            for part in os.path.dirname(self.root + whole).split("/")[1:]:
                if not _exists(made := f"{made}/{part}"):
                    _mkdir(made)
        self.is_empty = False
        if keep and not _exists(self.root + whole) and not self._is_removed(whole) and _exists(whole):
            if os.path.isdir(whole):
                _mkdir(self.root + whole)
            else:
                with _open(whole, "rb") as source, _open(self.root + whole, "wb") as copy:
                    shutil.copyfileobj(source, copy)
        return self.root + whole

    def names_in(self, folder: Any) -> list[str] | None:
        """None where the folder is as it was."""
        if self.is_empty or not (whole := self.guarded(folder)):
            return None
        new = _listdir(self.root + whole) if _exists(self.root + whole) else None
        if new is None and not any(is_within(gone, whole) or is_within(whole, gone) for gone in self.removed):
            return None
        if not _exists(self.to_read(folder)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
        old = (
            [name for name in _listdir(whole) if not self._is_removed(f"{whole}/{name}")]
            if _exists(whole)
            else []
        )
        return sorted({*old, *(new or [])})


class _Entry:
    """As much of os.DirEntry as scripts use."""

    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(os.fsdecode(folder), name)
        self.stat = lambda follow_symlinks=True: os.stat(self.path)
        self.is_dir = lambda follow_symlinks=True: os.path.isdir(self.path)
        self.is_file = lambda follow_symlinks=True: os.path.isfile(self.path)
        self.is_symlink = lambda: os.path.islink(self.path)
        self.is_junction = lambda: False

    def __fspath__(self) -> str:
        return self.path


class _Entries(contextlib.nullcontext[Any]):
    def __init__(self, entries: Iterator[_Entry]) -> None:
        super().__init__(self)
        self._entries = entries

    def __iter__(self) -> "_Entries":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self) -> None:
        pass


def _on_path(owner: Any, name: str, place: Callable[..., Any]) -> None:
    """Sends the first argument through `place`, which also gets the others."""
    native = getattr(owner, name, None)

    @wraps(owner, name)
    def _(function: Function, *args: Any, **kwargs: Any) -> Any:
        if not args or kwargs.get("dir_fd") is not None:
            return function(*args, **kwargs)
        return function(place(*args, **kwargs), *args[1:], **kwargs)

    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if native in abilities:
            abilities.add(getattr(owner, name))


def _redirect_reads_and_writes(shadow: Shadow) -> None:
    def by_mode(path: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("opener") or not set(mode) & set("wax+"):
            return path if kwargs.get("opener") else shadow.to_read(path)
        return shadow.to_write(path, keep="w" not in mode)

    def by_flags(path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        return (
            shadow.to_write(path, keep=not flags & os.O_TRUNC) if flags & _WRITING else shadow.to_read(path)
        )

    def reading(path: Any, *args: Any, **kwargs: Any) -> Any:
        return shadow.to_read(path)

    def changing(path: Any, *args: Any, **kwargs: Any) -> Any:
        return shadow.to_write(path, keep=True)

    _on_path(io, "open", by_mode)
    builtins.open = io.open
    _on_path(os, "open", by_flags)
    for name in ("stat", "lstat", "access", "listxattr", "getxattr"):
        _on_path(os, name, reading)
    for name in ("mkdir", "chmod", "chown", "utime", "truncate", "setxattr"):
        _on_path(os, name, changing)

    # Libraries that open files in C.
    on_import(
        "torch.serialization",
        lambda saving: _on_path(saving, "_open_zipfile_writer", lambda f: shadow.to_write(f)),
    )
    on_import("torch", lambda torch: _on_path(torch, "load", reading))
    on_import("pyarrow", lambda arrow: _on_path(arrow, "memory_map", by_mode))
    on_import("h5py", lambda h5py: _in_second(h5py.File, "__init__", by_mode))
    on_import("cv2", lambda cv2: _on_path(cv2, "imwrite", changing))
    on_import(
        "sqlite3",
        lambda sql: _on_path(sql, "connect", lambda p, *a, **k: p if p == ":memory:" else changing(p)),
    )
    on_import("safetensors.torch", lambda files: _in_second(files, "serialize_file", changing))


def _in_second(owner: Any, name: str, place: Callable[..., Any]) -> None:
    @wraps(owner, name)
    def _(function: Function, first: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return function(first, place(path, *args, **kwargs), *args, **kwargs)


def _redirect_names(shadow: Shadow) -> None:
    def remove(function: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("dir_fd") is not None or not (whole := shadow.guarded(path, follow=False)):
            function(path, *args, **kwargs)
        elif _exists(shadow.root + whole) or not _exists(whole) or shadow._is_removed(whole):
            function(shadow.root + whole, *args, **kwargs)
            shadow.removed.add(whole)
        else:
            shadow.removed.add(whole)
            shadow.is_empty = False

    def rename(function: Function, source: Any, target: Any, **kwargs: Any) -> None:
        if kwargs or not (shadow.guarded(source, follow=False) or shadow.guarded(target, follow=False)):
            try:
                return function(source, target, **kwargs)  # type: ignore[no-any-return]
            except OSError as error:  # an overlay cannot rename a folder that it has not made
                if error.errno != errno.EXDEV or kwargs:
                    raise
        if os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(source)
        else:
            shutil.copyfile(source, target)
            os.remove(source)

    for owner, name in ((os, "remove"), (os, "unlink"), (os, "rmdir"), (shutil, "rmtree")):
        wraps(owner, name)(remove)
    for name in ("rename", "replace"):
        wraps(os, name)(rename)
    _in_second(os, "symlink", lambda path, *args, **kwargs: shadow.to_write(path, follow=False))

    @wraps(os, "listdir")
    def _(function: Function, path: Any = ".") -> Any:
        return function(path) if (names := shadow.names_in(path)) is None else names

    @wraps(os, "scandir")
    def _(function: Function, path: Any = ".") -> Any:
        names = shadow.names_in(path)
        return function(path) if names is None else _Entries(_Entry(path, name) for name in names)


def _audit(shadow: Shadow, port: int | None, confined: bool) -> Callable[[str, tuple[Any, ...]], None]:
    def refuse(what: str) -> None:
        raise PermissionError(errno.EACCES, f"traincast does not let a recorded script {what}")

    def check(path: Any, folder: int | None, follow: bool) -> None:
        if folder not in (None, -1) and not isinstance(path, int):
            if sys.platform != "linux":
                return  # only the replaced rmtree holds descriptors of the user's folders
            path = os.path.join(_readlink(f"/proc/self/fd/{folder}"), os.fsdecode(path))
        if whole := shadow.guarded(path, follow):
            refuse(f"change {whole}")

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if not confined and args[2] & _WRITING:
                check(args[0], None, True)
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:  # type: ignore[attr-defined]
                check(
                    args[path], None if folder is None else args[folder], event in ("os.chmod", "os.truncate")
                )
        elif event in _STARTS and not confined:
            refuse("start a program on a system with neither namespaces nor Landlock")
        elif event in ("socket.connect", "socket.sendto"):
            if args[0].family == socket.AF_UNIX:
                if os.fsdecode(args[1])[:1] != "\0" and not is_within(
                    os.fsdecode(args[1]), shadow.writable[0]
                ):
                    refuse(f"connect to {args[1]}")
            elif port and tuple(args[1][:2]) != ("127.0.0.1", port):
                refuse("use the network")

    return hook


def install(scratch: str, writable: list[str], port: int | None, confined: bool) -> None:
    """`port` is the only one to connect to; None where there is no network. `confined` by the kernel."""
    shadow = Shadow(scratch, writable)
    _redirect_reads_and_writes(shadow)
    _redirect_names(shadow)
    sys.addaudithook(_audit(shadow, port, confined))
