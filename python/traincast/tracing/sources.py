"""Builds the model that a name such as timm:resnet50 or net.py:build stands for, and traces it."""

import difflib
import inspect
import os
import re
import sys
import types
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from traincast._errors import InputError

from .capture import capture, place_of
from .configs import build_config
from .diffusion import build_part, trace_part
from .document import write_document
from .graph import default_note
from .hollow import Hollow
from .pretrained import facts_of, trace_pretrained
from .request import Request as Request
from .request import UnknownName

COCO_IMAGE = (480, 640)  # its commonest size, which a detector then resizes


@dataclass
class Built:
    module: nn.Module
    usual_input: list[int] | None = None
    example_inputs: Any = None
    notes: list[str] = field(default_factory=list)


def _refuse_name(library: Any, name: str, names: Iterable[str]) -> UnknownName:
    nearest = difflib.get_close_matches(name, list(names), n=1, cutoff=0)[0]
    return UnknownName(
        f'{library.__name__} {library.__version__} has no model "{name}"; the nearest is "{nearest}"'
    )


def _image_options(request: Request, **names: str) -> dict[str, Any]:
    if request.seq_len or request.vocab_size:
        raise InputError("an image model takes `input` and `classes`, not `seq_len` or `vocab_size`")
    if request.input and len(request.input) not in (3, 4):
        raise InputError("`input` must be channels, height and width, such as 3,224,224")
    return {"num_classes": request.classes} if request.classes else {}


def _renamed_in_timm(name: str) -> list[str]:
    """Today's timm maps some old names to another size of the same design."""
    import timm.models

    new_name = timm.models.get_deprecated_models().get(name)
    if new_name is None:
        return []
    design = new_name.partition(".")[0]
    if design not in name and re.sub(r"\d+", "#", design) in re.sub(r"\d+", "#", name):
        raise UnknownName(
            f"timm would build this old name as {design}, another size; use a name of today's timm"
        )
    return [f"timm now calls this model {new_name}"]


def build_timm(name: str, request: Request) -> Built:
    import timm.layers

    if ":" in name or not timm.is_model(name):
        raise _refuse_name(timm, name, timm.list_models())
    notes, options = _renamed_in_timm(name), _image_options(request)
    timm.layers.set_fused_attn(True, experimental=True)  # the job's `attention` decides how it runs
    if request.input and request.input[0] != 3:
        options["in_chans"] = request.input[0]
    module = timm.create_model(name, **options)
    config = module.pretrained_cfg
    if (
        request.input
        and config.get("fixed_input_size")
        and list(config["input_size"][1:]) != request.input[1:]
    ):
        height, width = request.input[-2:]
        module = timm.create_model(name, **options, img_size=height if height == width else (height, width))
    return Built(module, list(config["input_size"]), notes=notes)


def build_torchvision(name: str, request: Request) -> Built:
    import torchvision.models

    models = torchvision.models
    names = [
        *models.list_models(models),
        *models.list_models(models.video),
        *models.list_models(models.segmentation),
        *models.list_models(models.detection),
    ]
    if name not in names:
        if name in models.list_models():
            raise UnknownName(
                "only torchvision's classification, video, segmentation and detection models can be named"
            )
        raise _refuse_name(torchvision, name, names)
    options, builder = _image_options(request), models.get_model_builder(name)
    weights = models.get_model_weights(name).__members__
    usual = weights.get("IMAGENET1K_V1") or weights.get("IMAGENET1K_SWAG_LINEAR_V1") or weights["DEFAULT"]
    transform = usual.transforms()
    size = [*(getattr(transform, "crop_size", None) or getattr(transform, "resize_size", COCO_IMAGE))] * 2
    frames = [16] if name in models.list_models(models.video) else []
    shape = request.input or [3, *frames, *size[:2]]
    if "weights_backbone" in inspect.signature(builder).parameters:
        options["weights_backbone"] = None  # or it would download them
    if name.startswith("vit_"):
        options["image_size"] = shape[-1]
    if name.startswith("maxvit_"):
        options["input_size"] = tuple(shape[-2:])
    if name in ("googlenet", "inception_v3"):
        options["init_weights"] = False
    return Built(builder(**options), shape)


def _load_function(path: str, name: str) -> Callable[..., Any]:
    source = types.ModuleType(os.path.splitext(os.path.basename(path))[0].replace(".", "_"))
    source.__file__ = path
    sys.modules.setdefault(source.__name__, source)
    sys.path[:0] = [os.path.dirname(os.path.abspath(path)), os.getcwd()]
    sys.argv = [path]
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), vars(source))
    function = getattr(source, name, None)
    if not callable(function):
        names = [
            key for key, value in vars(source).items() if getattr(value, "__module__", "") == source.__name__
        ]
        raise InputError(f"the file has no function {name}; it defines {', '.join(names) or 'none'}")
    return function  # type: ignore[no-any-return]


def build_function(path: str, name: str, request: Request) -> Built:
    function, options = _load_function(path, name), {}
    parameters = inspect.signature(function).parameters
    for key, spellings in ("classes", ("classes", "num_classes")), ("vocab_size", ("vocab_size",)):
        if value := getattr(request, key):
            spelling = next((each for each in spellings if each in parameters), None)
            if spelling is None:
                raise InputError(
                    f"`{key}` cannot be changed, as {name} has no parameter {' or '.join(spellings)}"
                )
            options[spelling] = value
    result = function(**options)
    module, inputs = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{name} returned {type(result).__name__}; return a torch.nn.Module, or one with example inputs"
        )
    return Built(module, example_inputs=inputs)


def build(request: Request) -> Built:
    library, _, name = request.model.partition(":")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if request.config is not None:
                return Built((build_part if library == "diffusers" else build_config)(request))
            with Hollow():
                if library in ("timm", "torchvision"):
                    return (build_timm if library == "timm" else build_torchvision)(name, request)
                path, _, name = request.model.rpartition(":")
                return build_function(path, name, request)
    except (InputError, ModuleNotFoundError):
        raise
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        remedy = "; a trace needs no GPU, so do not move the model" if re.search("CUDA|NVIDIA", cause) else ""
        raise InputError(f"building the model failed{place_of(error)}: {cause}{remedy}") from error


def trace_built(built: Built, request: Request) -> dict[str, Any]:
    if request.config is not None:
        return (trace_part if request.model == "diffusers" else trace_pretrained)(built.module, request)
    if request.decoder_seq_len or request.images or request.audio_seconds:
        raise InputError("a module is sized by `input`, `seq_len` or its example inputs alone")
    if request.input and request.seq_len and request.input[0] != request.seq_len:
        raise InputError(
            f"`seq_len` is {request.seq_len} but `input` has {request.input[0]} steps; give one of them"
        )
    shape = request.input or ([request.seq_len] if request.seq_len else None)
    inputs = built.example_inputs
    if inputs is None and shape is None:
        inputs = getattr(built.module, "example_input_array", None)  # Lightning's convention
    graph = capture(
        built.module,
        shape or built.usual_input,
        ids=not request.input and bool(request.seq_len),
        inputs=inputs,
    )
    traced = list(graph.ops[0].shape)
    if inputs is not None and shape and shape != traced[: len(shape)]:
        raise InputError(
            f"the example inputs have samples of {traced}, not {shape}; leave out `input` and `seq_len`"
        )
    if inputs is None and shape is None:
        graph.notes.append(
            default_note("input", f"input is {'x'.join(map(str, traced))}, the model's usual size")
        )
    graph.notes += built.notes
    document = write_document(graph, request.model)
    if facts := facts_of(built.module):
        document["facts"] = facts
    sizes = {key: value for key in ("input", "classes", "vocab_size") if (value := getattr(request, key))}
    if request.seq_len:
        sizes["tokens"] = request.seq_len
    return {**document, **sizes, "written_by": f"PyTorch {torch.__version__}"}


def trace_module(module: nn.Module, inputs: Any, job: dict[str, Any]) -> dict[str, Any]:
    """For a live module, whose sizes are its own: `classes` and `vocab_size` are only checked."""
    request = Request(type(module).__name__, job.get("input"), job.get("seq_len"))
    document = trace_built(Built(module, example_inputs=inputs), request)
    mean = job.get("mean_seq_len")
    if mean and mean != document.get("tokens"):
        if inputs is not None:
            raise InputError("example inputs have one length; give `seq_len` instead to use `mean_seq_len`")
        shorter = Request(request.model, request.input and [mean, *request.input[1:]], mean)
        document["variants"] = [{**trace_built(Built(module), shorter), "input": document["input"]}]
    return document
