"""Traces a part of a diffusers pipeline for src/model/diffusion, which joins the parts."""

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from traincast._errors import InputError

from .capture import capture_sample
from .configs import harmless, offline
from .document import write_document
from .graph import Graph, default_note
from .hollow import META, Hollow, tensors_in
from .request import Request, UnknownName

# The keys under which configs give the width of a prompt's embedding, and of its pooled form.
PROMPT_WIDTHS = (
    "encoder_hid_dim joint_attention_dim caption_channels text_embed_dim text_dim cap_feat_dim text_feat_dim "
    "context_in_dim text_hidden_dim text_in_dim cross_attention_dim"
)
POOLED_WIDTHS = "pooled_projection_dim text_emb_dim"
PROMPTS = ("encoder_hidden_states", "cap_feats")
USUAL_PROMPT = 77  # CLIP's, in the pipelines that have no max_sequence_length


@offline()
def build_part(request: Request) -> Any:
    import diffusers

    values = request.config or {}
    name = values["_class_name"]
    kind: Any = getattr(diffusers, name, None)
    if diffusers.ModelMixin not in getattr(kind, "__mro__", ()):
        raise UnknownName(f"diffusers {diffusers.__version__} does not know it either; upgrade diffusers")
    with Hollow():
        return kind.from_config({key: value for key, value in harmless(values).items() if key[0] != "_"})


def _floats(*shape: int) -> Tensor:
    return torch.empty(shape, device=META)


def _stated(config: Any, keys: str) -> Any:
    return next((config[key] for key in keys.split() if config.get(key)), None)


def _first_that_runs(model: Any, ways: Iterator[tuple[Callable[..., Any], dict[str, Tensor]]]) -> Graph:
    failures = []
    for forward, inputs in ways:
        try:
            with patch.object(model, "forward", forward):
                return capture_sample(model, inputs)
        except InputError as error:
            failures.append(error)
    raise InputError(
        f"{type(model).__name__} did not run on a made-up sample ({failures[0]}); check `input`, or forecast "
        "the script with `traincast estimate -- python SCRIPT`"
    )


def _vae_ways(
    vae: Any, pixels: list[int], decodes: bool
) -> Iterator[tuple[Callable[..., Any], dict[str, Tensor]]]:
    def run(pixels: Tensor) -> Any:
        encoded = vae.encode(pixels)[0]
        latents = (encoded if isinstance(encoded, Tensor) else encoded.mode()) * 1.0
        return vae.decode(latents)[0] if decodes else latents

    yield run, {"pixels": _floats(1, *pixels)}
    if len(pixels) == 3:
        yield run, {"pixels": _floats(1, pixels[0], 1, *pixels[1:])}


def _layouts(config: Any, latents: list[int]) -> Iterator[tuple[list[int], list[int]]]:
    """The ways in which denoisers take latents, each with its frames, height and width."""
    channels, sizes = config.get("in_channels") or latents[0], latents[1:]
    frames, height, width = [1, *sizes][-3:]
    if frames == 1:
        yield [channels, height, width], [1, height, width]
    yield [channels, frames, height, width], [frames, height, width]
    yield [frames, channels, height, width], [frames, height, width]
    patch = 1 if channels == latents[0] else 2  # the pipeline packs neighbours into a token
    grid = [frames, height // patch, width // patch]
    yield [math.prod(grid), channels], grid


def _conditions(config: Any, takes: Any, grid: list[int], tokens: int) -> dict[str, Any]:
    """What a denoiser needs beside its tensors of floats. Masks that it can do without are left out."""
    axes = len(config.get("axes_dims_rope") or grid)
    offered: dict[str, Callable[[], Any]] = {
        "img_ids": lambda: torch.zeros(math.prod(grid), axes),
        "txt_ids": lambda: torch.zeros(tokens, axes),
        "img_shapes": lambda: [[tuple(grid)]],
        "num_frames": lambda: grid[0],
        "height": lambda: grid[1],
        "width": lambda: grid[2],
    }
    offered |= dict.fromkeys(["original_size", "target_size", "crop_coords"], lambda: torch.ones(1, 2))
    if config.get("num_embeds_ada_norm") or config.get("num_class_embeds"):
        offered["class_labels"] = lambda: torch.zeros(1, dtype=torch.long)
    for name in takes:
        if "mask" in name and takes[name].default is inspect.Parameter.empty:
            offered[name] = lambda: torch.ones(1, tokens, dtype=torch.long)
    return {name: make() for name, make in offered.items() if name in takes}


def _added_conditions(model: Any, pooled: Tensor | None) -> dict[str, Any]:
    """SDXL's pooled prompt with six numbers for size and crop, and PixArt's size."""
    added = {"resolution": torch.ones(1, 2), "aspect_ratio": torch.ones(1, 1)}
    return added | (
        {"text_embeds": pooled, "time_ids": torch.ones(1, 6)} if hasattr(model, "add_time_proj") else {}
    )


def _denoiser_ways(
    model: Any, latents: list[int], tokens: int
) -> Iterator[tuple[Callable[..., Any], dict[str, Tensor]]]:
    config, forward = model.config, model.forward
    takes = inspect.signature(forward).parameters
    prompt_name = next((name for name in PROMPTS if name in takes), None)
    inputs = {}
    if prompt_name and (width := _stated(config, PROMPT_WIDTHS)):
        inputs["prompt"] = _floats(1, tokens, width)
    inputs["timestep"] = _floats(1)
    if hasattr(model, "add_time_proj"):
        inputs["pooled"] = _floats(
            1, config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim
        )
    elif "pooled_projections" in takes and (width := _stated(config, POOLED_WIDTHS)):
        inputs["pooled"] = _floats(1, width)
    for shape, grid in _layouts(config, latents):

        def run(
            latents: Tensor, timestep: Tensor, prompt: Any = None, pooled: Any = None, grid: Any = grid
        ) -> Any:
            keywords = _conditions(config, takes, grid, tokens)
            if prompt_name == "cap_feats":  # it takes lists of samples
                latents, prompt = list(latents), list(prompt)  # type: ignore[assignment]
            offered = {prompt_name: prompt, "timestep": timestep, "t": timestep, "pooled_projections": pooled}
            offered["guidance"] = timestep if config.get("guidance_embeds") else None
            offered["added_cond_kwargs"] = _added_conditions(model, pooled)
            keywords |= {name: value for name, value in offered.items() if name and name in takes}
            return next(tensors_in(forward(latents, **keywords)[0]))

        yield run, {"latents": _floats(1, *shape), **inputs}


def _usual_prompt(pipeline: str) -> int:
    import diffusers

    call = getattr(getattr(diffusers, pipeline, None), "__call__", None)  # noqa: B004
    length = inspect.signature(call).parameters.get("max_sequence_length") if call else None
    return length.default if length and isinstance(length.default, int) else USUAL_PROMPT


@offline()
def trace_part(model: Any, request: Request) -> dict[str, Any]:
    import diffusers

    values, name = request.config or {}, type(model).__name__
    side = model.config.get("sample_size")
    shape = request.input or (isinstance(side, int) and [model.config.get("in_channels", 3), side, side])
    if not shape:
        raise InputError("give `input` in pixels, such as 3,256,256")
    tokens = 0
    if values.get("_role") == "denoiser":
        tokens = request.seq_len or _usual_prompt(values.get("_pipeline", ""))
        graph = _first_that_runs(model, _denoiser_ways(model, shape, tokens))
        if not request.seq_len and any(op.name == "prompt" for op in graph.ops):
            graph.notes.append(default_note("seq_len", f"seq_len is {tokens}, the pipeline's usual prompt."))
    else:
        graph = _first_that_runs(model, _vae_ways(model, shape, decodes="_role" not in values))
    graph.notes.insert(0, (f"{name} was traced with diffusers {diffusers.__version__}.", "detail"))
    return write_document(graph, name) | {"input": shape, "tokens": tokens, "job_defaults": {"loss": "mse"}}
