"""include/traincast.h, through ctypes."""

import codecs
import ctypes
import functools
import json
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import POINTER, c_bool, c_char_p, c_int, c_void_p
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._errors import Error, InputError
from ._places import native_file, offer_this_interpreter

TEXT_COLUMNS = 110
MESSAGE_BYTES = 1024
WARNING, OUTPUT = 0, 2
ERRORS: dict[int, type[Exception]] = {1: InputError, 2: InputError, 4: MemoryError}

MessageHandler = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)
ResultHandler = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p)

SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "tc_version": (c_char_p,),
    "tc_session_new": (c_int, POINTER(c_void_p), c_char_p),
    "tc_session_free": (None, c_void_p),
    "tc_session_on_message": (None, c_void_p, MessageHandler, c_void_p),
    "tc_request_new": (c_int, POINTER(c_void_p), c_char_p, c_char_p),
    "tc_request_free": (None, c_void_p),
    "tc_request_set": (c_int, c_void_p, c_char_p, c_char_p, c_char_p),
    "tc_request_set_json": (c_int, c_void_p, c_char_p, c_char_p),
    "tc_request_add_argument": (c_int, c_void_p, c_char_p, c_char_p),
    "tc_request_begin_program": (None, c_void_p),
    "tc_run_each": (c_int, c_void_p, c_void_p, ResultHandler, c_void_p, c_char_p),
    "tc_result_json": (c_char_p, c_void_p),
    "tc_result_html": (c_char_p, c_void_p),
    "tc_result_text": (c_char_p, c_void_p, c_int),
}


class Answer(NamedTuple):
    value: Any
    text: str
    page: str | None


@dataclass
class Outcome:
    results: list[Answer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: Exception | None = None


@functools.cache
def _library() -> ctypes.CDLL:
    path = native_file("libtraincast.so", "libtraincast.dylib")
    if path is None:
        raise Error("traincast's C library is not built; run `make`, or install traincast with pip")
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    offer_this_interpreter()
    return library


def version() -> str:
    return str(_library().tc_version().decode())


def _call(name: str, *arguments: Any) -> None:
    message = ctypes.create_string_buffer(MESSAGE_BYTES)
    if status := getattr(_library(), name)(*arguments, message):
        raise ERRORS.get(status, Error)(message.value.decode(errors="replace"))


def _c_string(text: str) -> bytes:
    if "\0" in text:
        raise InputError(f"{text!r} holds a zero byte, which no name or value can")
    return os.fsencode(text)


def _fill(request: c_void_p, arguments: Sequence[str], options: dict[str, Any]) -> None:
    for key, value in options.items():
        if isinstance(value, str):
            _call("tc_request_set", request, _c_string(key), _c_string(value))
        else:
            _call("tc_request_set_json", request, json.dumps({key: value}).encode())
    for at, argument in enumerate(arguments):
        if argument == "--" and "--" not in arguments[:at]:
            _library().tc_request_begin_program(request)
        else:
            _call("tc_request_add_argument", request, _c_string(argument))


def execute(command: str, arguments: Sequence[str], options: dict[str, Any], draws: bool = False) -> Outcome:
    """Each call has a session of its own, so threads may call at once."""
    library, outcome = _library(), Outcome()
    session, request = c_void_p(), c_void_p()
    output = codecs.getincrementaldecoder("utf-8")("replace")

    def on_message(kind: int, text: bytes, _: int) -> None:
        if kind == WARNING:
            outcome.warnings.append(text.decode())
        elif kind == OUTPUT:
            sys.stderr.write(output.decode(text))

    def on_result(result: int, _: int) -> bool:
        value, text = library.tc_result_json(result), library.tc_result_text(result, TEXT_COLUMNS)
        if value is None or text is None:
            return False
        page = library.tc_result_html(result) if draws else None
        outcome.results.append(Answer(json.loads(value), text.decode(), page and page.decode()))
        return True

    with ExitStack() as stack:
        _call("tc_request_new", ctypes.byref(request), _c_string(command))
        stack.callback(library.tc_request_free, request)
        _fill(request, arguments, options)
        _call("tc_session_new", ctypes.byref(session))
        handler = MessageHandler(on_message)
        stack.callback(library.tc_session_free, session)
        library.tc_session_on_message(session, handler, None)
        try:
            _call("tc_run_each", session, request, ResultHandler(on_result), None)
        except Error as failure:
            outcome.failure = failure
    return outcome
