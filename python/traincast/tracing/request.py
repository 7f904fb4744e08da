"""What src/external/tracer.c asks for."""

from dataclasses import dataclass
from typing import Any

from traincast._errors import InputError


class UnknownName(InputError):
    """The installed library has no such model, so asking again is no use."""


@dataclass
class Request:
    model: str
    input: list[int] | None = None
    seq_len: int | None = None
    classes: int | None = None
    vocab_size: int | None = None
    decoder_seq_len: int | None = None
    images: int | None = None
    audio_seconds: float | None = None
    config: dict[str, Any] | None = None  # of transformers or diffusers; `model` is then the library's name
    trust_code: bool = False
    repository: str | None = None  # the folder or hub name of a config's own code, if that is trusted
