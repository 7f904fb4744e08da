"""A model's own PyTorch code, where it is at hand. Without it, a replica of the model's graph is trained."""

import importlib
import importlib.util
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from traincast._errors import InputError
from traincast.measuring.backend import UnsupportedError
from traincast.measuring.replica import Input
from traincast.tracing import sources

CODE_KEYS = re.compile(r"implementation|kernel_config|use_kernels|auto_map|custom_|quantization_config")


@dataclass(frozen=True)
class Original:
    package: str
    build: Callable[[], tuple[nn.Module, list[Input]]]


def graph_inputs(graph: dict[str, Any]) -> list[Input]:
    return [Input(tuple(op["shape"]), op["integer"]) for op in graph["ops"] if op["kind"] == "input"]


def graph_params(graph: dict[str, Any]) -> int:
    return sum(weight["elements"] * weight["copies"] for weight in graph["weights"])


def from_name(job: dict[str, Any], graph: dict[str, Any] | None, name: str) -> tuple[nn.Module, list[Input]]:
    request = sources.Request(
        name, job.get("input"), job.get("seq_len"), job.get("classes"), job.get("vocab_size")
    )
    library, _, model = name.partition(":")
    try:
        if library in ("timm", "torchvision"):
            built = (sources.build_timm if library == "timm" else sources.build_torchvision)(model, request)
        else:
            path, function = name.rsplit(":", 1)
            built = sources.build_function(path, function, request)
    except (InputError, FileNotFoundError) as error:
        raise UnsupportedError(f"{name}: {error}") from error
    if graph:
        return built.module, graph_inputs(graph)
    first = next((part for part in built.module.modules() if list(part.parameters(recurse=False))), None)
    takes_ids = isinstance(first, nn.Embedding) and len(job["input"]) == 1
    return built.module, [Input(tuple(job["input"]), takes_ids)]


def without_code(settings: Any) -> Any:
    """Drops, at any depth, the keys by which transformers would fetch a kernel or a class from the hub."""
    if not isinstance(settings, dict):
        return settings
    return {key: without_code(value) for key, value in settings.items() if not CODE_KEYS.search(key)}


def from_transformers(job: dict[str, Any], graph: dict[str, Any]) -> Original | None:
    """For text models that take only token ids, and only with a head that gives the graph's parameters."""
    import transformers

    settings, inputs = without_code(job["model"]), graph_inputs(graph)[:1]
    if settings["model_type"] not in transformers.CONFIG_MAPPING or not inputs[0].integer:
        return None
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call,unused-ignore]
    config = transformers.AutoConfig.for_model(**{**settings, "use_cache": False})
    options = {"attn_implementation": "eager"} if job.get("attention") == "eager" else {}
    heads = ("CausalLM", "MaskedLM", "PreTraining") if causal(graph) else ("MaskedLM", "PreTraining")
    for head in () if config.is_encoder_decoder else heads:
        maker = getattr(transformers, f"AutoModelFor{head}")
        try:
            with torch.device("meta"):
                outline = maker.from_config(config, **options)
        except ValueError:  # the family has no such head
            continue
        if sum(weight.numel() for weight in outline.parameters()) == graph_params(graph):
            return Original("transformers", lambda: (maker.from_config(config, **options).float(), inputs))  # noqa: B023
    return None


def causal(graph: dict[str, Any]) -> bool:
    return any(op.get("causal") for op in graph["ops"])


def load_original(job: dict[str, Any], graph: Any) -> Original | None:
    model = job["model"]
    if isinstance(model, dict):
        usable = "model_type" in model and importlib.util.find_spec("transformers")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return from_transformers(job, graph) if usable else None
    library = model.partition(":")[0]
    if library in ("timm", "torchvision") and library != model:
        importlib.import_module(library)
        return Original(library, lambda: from_name(job, graph, model))
    return Original("own code", lambda: from_name(job, graph, model)) if ".py:" in model else None
