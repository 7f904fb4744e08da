"""Makes up one training sample for a model of transformers, from its config and its keywords."""

import inspect
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from traincast._errors import InputError

from .graph import Note, default_note
from .hollow import META, Hollow, tensors_in
from .request import Request

LONGEST_USUAL = 2048  # tokens, as for the built-in families
USUAL_SECONDS = {"input_features": 30, "input_values": 10}  # Whisper's window, and an utterance
USUAL_PIXELS = 224
SAMPLING_RATE = 16000
FRAMES_A_SECOND = 100  # of a spectrogram, whose hop is 10 ms
SOUNDS = ("input_features", "input_values")
ORDINARY_ID = 7  # no model pads with it, or marks an image with it


@dataclass
class Sample:
    keywords: dict[str, Any]
    input: list[int]
    tokens: int = 0
    notes: list[Note] = field(default_factory=list)


def _first(configs: list[Any], names: str, usual: Any = None) -> Any:
    values = (getattr(config, name, None) for config in configs for name in names.split())
    return next((value for value in values if value), usual)


def _parts(config: Any, names: str) -> list[Any]:
    return [*filter(None, (getattr(config, name, None) for name in names.split())), config]


def _floats(*shape: int) -> Tensor:
    return torch.empty(shape, device=META)


def _pair(size: Any) -> list[int]:
    return (
        [size, size]
        if isinstance(size, int)
        else list(size.values() if isinstance(size, dict) else size)[-2:]
    )


def _ids(config: Any, tokens: int) -> Tensor:
    books = getattr(config, "num_codebooks", None) if "Musicgen" in type(config).__name__ else None
    return torch.full((books or 1, tokens), ORDINARY_ID)


def _length(config: Any, asked: int | None, key: str, notes: list[Note]) -> int:
    texts = [config.get_text_config(decoder=True), config]
    most = _first(
        texts, "max_target_positions max_position_embeddings n_positions max_seq_len", LONGEST_USUAL
    )
    if asked:
        return asked
    most -= 2 * (most % 8 == 2)  # RoBERTa and its kin keep two positions back
    tokens: int = min(most, LONGEST_USUAL) if most > 0 else LONGEST_USUAL
    notes.append(default_note(key, f"{key} is not given, so a sample is {tokens} tokens."))
    return tokens


def _pictures(
    config: Any, request: Request, takes: Any, notes: list[Note]
) -> Iterator[tuple[dict[str, Any], list[int]]]:
    """The ways in which models take their images, each with the size of one."""
    vision, count = _parts(config, "vision_config encoder backbone_config"), request.images or 1
    patch = _pair(_first(vision, "patch_size", 1))[0]
    merge = _first(vision, "spatial_merge_size merge_size", 1)
    side = _first(vision, "image_size img_size", USUAL_PIXELS * merge // (patch * merge) * patch * merge)
    shape = request.input or [_first(vision, "num_channels in_channels", 3), *_pair(side)]
    if len(shape) not in (3, 4):
        raise InputError("`input` must be channels, height and width, such as 3,224,224")
    if not request.input:
        notes.append(default_note("input", f"input is {'x'.join(map(str, shape))}, the model's usual size."))
    channels, height, width = shape[0], *shape[-2:]
    if "image_grid_thw" in takes:  # the processor rounds each side to whole merged patches
        rows, columns = (max(1, round(size / (patch * merge))) * merge for size in (height, width))
        depth = channels * _first(vision, "temporal_patch_size", 1)
        for pixels in (depth * patch * patch,), (depth, patch, patch):
            grid = torch.tensor([[1, rows, columns]] * count)
            yield {"pixel_values": _floats(count * rows * columns, *pixels), "image_grid_thw": grid}, shape
        return
    frames = shape[1] if len(shape) == 4 else _first(vision, "num_frames frames_per_clip")
    name = "pixel_values" if "pixel_values" in takes else "pixel_values_videos"
    sizes = {"image_sizes": torch.tensor([[height, width]] * count)} if "image_sizes" in takes else {}
    if frames:
        yield {name: _floats(count, frames, channels, height, width)}, [channels, frames, height, width]
    if len(shape) == 3:
        yield {name: _floats(count, *shape), **sizes}, shape
        yield {name: _floats(1, count, *shape), **sizes}, shape


def _sounds(
    config: Any, request: Request, takes: Any, notes: list[Note]
) -> Iterator[tuple[dict[str, Any], list[int]]]:
    audio = _parts(config, "audio_config encoder_config encoder")
    name = next(name for name in SOUNDS if name in takes)
    seconds = request.audio_seconds or USUAL_SECONDS[name]
    if not request.audio_seconds and not request.input:
        notes.append(
            default_note("audio_seconds", f"audio_seconds is not given, so a sample is {seconds} seconds.")
        )
    bins = _first(audio, "num_mel_bins input_feat_per_channel n_mels feature_size", 80)
    frames = math.ceil(seconds * FRAMES_A_SECOND)
    stacked = _first(audio, "feature_projection_input_dim input_dim")  # two frames side by side
    wave = [math.ceil(seconds * _first(audio, "sampling_rate", SAMPLING_RATE))]
    if request.input:
        shapes = [request.input, request.input[::-1]]
    elif name == "input_values":
        shapes = [wave, [1, *wave], [_first(audio, "max_length", frames), bins]]
    else:
        padded = 2 * _first(audio, "max_source_positions", 0)  # Whisper's encoder takes one length
        shapes = [[frames // 2, stacked]] * bool(stacked) + [[frames, bins], [bins, frames], [bins, padded]]
    for shape in filter(all, shapes):
        masks = [each for each in ("input_features_mask", "feature_attention_mask") if each in takes]
        yield (
            {name: _floats(1, *shape)}
            | {mask: torch.ones(1, max(shape), dtype=torch.long) for mask in masks},
            shape,
        )


def _count_tokens(model: Any, method: str, keywords: dict[str, Any]) -> int:
    """How many tokens the tower makes, which the text must hold a place for."""
    encode = getattr(model, method, None) or getattr(model.base_model, method)
    takes = inspect.signature(encode).parameters
    with Hollow(), torch.no_grad():
        result = encode(**{key: value for key, value in keywords.items() if key in takes})
    features = getattr(result, "pooler_output", result)
    return sum(math.prod(tensor.shape[:-1]) for tensor in tensors_in(features))


def _place(model: Any, ids: Tensor, runs: int, medium: str, keywords: dict[str, Any]) -> int:
    mark = _first([model.config], f"{medium}_token_id {medium}_token_index")
    if mark is None:
        return 0
    count = _count_tokens(model, f"get_{medium}_features", keywords)
    if count + runs > ids.shape[1]:
        raise InputError(f"the {medium} alone makes {count} tokens, and seq_len counts them; raise it")
    for run in range(runs):  # a token of text stands before each
        start = run * (count // runs + 1) + 1
        ids[0, start : start + count // runs] = mark
    return count


def _mixed_samples(model: Any, request: Request, takes: Any, text: Sample) -> Iterator[Sample | Exception]:
    """A language model's sample with its images or its sound."""
    medium = "image" if request.images else "audio"
    if request.images and request.audio_seconds:
        raise InputError("a traced model takes `images` or `audio_seconds`, but not both")
    if not any(name in takes for name in (("pixel_values",) if request.images else SOUNDS)):
        raise InputError(f"the model takes no {medium}; leave out `images` and `audio_seconds`")
    for keywords, shape in (_pictures if request.images else _sounds)(
        model.config, request, takes, text.notes
    ):
        ids = text.keywords["input_ids"].clone()
        try:
            count = _place(model, ids, request.images or 1, medium, keywords)
        except Exception as error:
            yield error
            continue
        if count:
            keywords |= dict.fromkeys(
                takes.keys() & {"mm_token_type_ids", "token_type_ids"}, (ids != ORDINARY_ID).long()
            )
        notes = [f"{count} of a sample's tokens stand for its {medium}."] * bool(count)
        yield Sample(text.keywords | keywords | {"input_ids": ids}, shape, text.tokens, text.notes + notes)


def _text_sample(model: Any, request: Request, takes: Any) -> Sample:
    config, notes = model.config, list[Note]()
    listed = request.input[0] if request.input and len(request.input) == 1 else None
    tokens = _length(config, request.seq_len or listed, "seq_len", notes)
    keywords = {"input_ids": _ids(config, tokens)}
    if "decoder_input_ids" in takes and getattr(config, "is_encoder_decoder", True):
        keywords["decoder_input_ids"] = _ids(config, request.decoder_seq_len or tokens)
    elif request.decoder_seq_len:
        raise InputError("the model has no separate decoder; leave out `decoder_seq_len`")
    if "attention_mask" in takes and takes["attention_mask"].default is inspect.Parameter.empty:
        keywords["attention_mask"] = torch.ones_like(keywords["input_ids"])
    return Sample(keywords, [tokens], tokens, notes)


def samples_for(model: Any, request: Request) -> Iterator[Sample | Exception]:
    """The likeliest first. An exception stands for one that could not be made."""
    takes = inspect.signature(model.forward).parameters
    sees = "pixel_values" in takes or "pixel_values_videos" in takes
    hears = any(name in takes for name in SOUNDS)
    if "input_ids" in takes:
        text = _text_sample(model, request, takes)
        pictured = bool(request.input and len(request.input) > 1)
        if request.images or request.audio_seconds or (pictured and sees):
            request.images = request.images or int(not request.audio_seconds)
            yield from _mixed_samples(model, request, takes, text)
            return
        if pictured:
            raise InputError("this model takes token ids; give `seq_len` instead of `input`")
        if sees and model.config.get_text_config() is not model.config:
            text.notes.append(
                "A sample is text alone; give images, and input for their size, to run the vision tower."
            )
        yield text
        if kinds := takes.keys() & {
            "mm_token_type_ids",
            "token_type_ids",
        }:  # some insist on these in training
            zeros = torch.zeros_like(text.keywords["input_ids"])
            yield replace(text, keywords=text.keywords | dict.fromkeys(kinds, zeros))
        if sees:
            with suppress(InputError):
                yield from _mixed_samples(
                    model, replace(request, images=1), takes, _text_sample(model, request, takes)
                )
            return
    if not (sees or hears or "input_ids" in takes):
        raise InputError(
            f"{type(model).__name__} takes no text, image or sound; trace it as FILE.py:FUNCTION, with "
            "example inputs"
        )
    notes: list[Note] = []
    for keywords, shape in (
        (_pictures if sees else _sounds)(model.config, request, takes, notes) if sees or hears else ()
    ):
        sample = Sample(keywords, shape, notes=list(notes))
        if name := next((name for name in ("input_ids", "decoder_input_ids") if name in takes), None):
            sample.tokens = _length(
                model.config, request.decoder_seq_len or request.seq_len, "seq_len", sample.notes
            )
            sample.keywords = {name: _ids(model.config, sample.tokens), **keywords}
        elif request.seq_len or request.decoder_seq_len:
            raise InputError(
                f"this model takes no tokens; give `{'input' if sees else 'audio_seconds'}` instead"
            )
        yield sample
