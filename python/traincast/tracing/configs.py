"""Builds a transformers config on the meta device, with the user's own copy of the library."""

import inspect
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from traincast._errors import InputError

from .hollow import META, Hollow
from .request import Request, UnknownName

# These keys name code to fetch or to run, or a storage format; none changes a size.
DROPPED = (
    "attn_implementation",
    "experts_implementation",
    "kernel_config",
    "use_kernels",
    "auto_map",
    "quantization_config",
    "attn_implementation_internal",
    "custom_pipelines",
)

DTYPES = ("dtype", "torch_dtype")  # the job decides
DEPTH = re.compile(r"(^|_)(layers?|depth|blocks)$")
MOST_LAYERS = 1000

# For a config that names no class: the task that its type is usually trained on.
USUAL_TASKS = ("ImageTextToText", "SpeechSeq2Seq", "Seq2SeqLM", "CTC", "MaskedLM", "CausalLM")
CLASSIFIERS = ("SequenceClassification", "ImageClassification", "AudioClassification", "VideoClassification")


def _check_depth(values: dict[str, Any]) -> None:
    for key, value in values.items():
        if DEPTH.search(key) and isinstance(value, int) and value > MOST_LAYERS:
            raise InputError(f"{key} is over the limit of {MOST_LAYERS} layers; check the config")


def harmless(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"__float__"}:  # how transformers 5 writes Infinity
        return float(value["__float__"])
    if isinstance(value, dict):
        _check_depth(value)
        kept = {
            key: harmless(item)
            for key, item in value.items()
            if not key.endswith(DROPPED) and key not in DTYPES
        }
        if isinstance(kept.get("time_step_limit"), list):  # a bare Infinity reaches us as null
            kept["time_step_limit"] = [math.inf if end is None else end for end in kept["time_step_limit"]]
        return kept
    return list(map(harmless, value)) if isinstance(value, list) else value


@contextmanager
def offline() -> Iterator[None]:
    """Some constructors would fetch a backbone's weights or a kernel."""
    import huggingface_hub.constants

    with patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True):
        yield


def _classes_for(config: Any, tasks: tuple[str, ...]) -> Iterator[Any]:
    import transformers

    for task in tasks:
        mapping: Any = getattr(
            getattr(transformers, f"AutoModel{task and 'For'}{task}", None), "_model_mapping", ()
        )
        if type(config) in mapping:
            found: Any = mapping[type(config)]
            yield found[0] if isinstance(found, tuple | list) else found


def _choose_class(config: Any, classes: int | None) -> Any:
    import transformers

    name = (config.architectures or [""])[0]
    named = getattr(transformers, name, None) if name else None
    if not (inspect.isclass(named) and issubclass(named, transformers.PreTrainedModel)):
        named = None
    if classes and not (named and name.endswith("Classification")):
        tasks: tuple[str, ...] = CLASSIFIERS
    elif named:
        return named
    elif name:  # an Auto class looks only at the type, so an old or misspelt name still loads
        tasks = (name.rpartition("For")[2].replace("ConditionalGeneration", "ImageTextToText"),)
    else:
        tasks = (*USUAL_TASKS, *CLASSIFIERS[1:], "")
    found = next(_classes_for(config, tasks), None)
    if found is None:
        wanted = "classifier" if classes else f"class {name}" if name else "model"
        raise InputError(
            f"transformers {transformers.__version__} has no {wanted} for {config.model_type}; "
            + ("leave out `classes`" if classes else "upgrade it, or correct the config's `architectures`")
        )
    return found


def _resize(config: Any, request: Request) -> None:
    if request.classes:
        config.num_labels = request.classes
    if request.vocab_size:
        config.get_text_config().vocab_size = request.vocab_size


def _build_own_code(values: dict[str, Any], request: Request) -> Any:
    import transformers

    if not request.repository:
        raise InputError("its code lies beside its config, so give the model's folder or hf:ORG/NAME")
    repository, _, revision = (request.repository, "", "")
    if not os.path.isdir(repository):
        repository, _, revision = repository.partition("@")
    options: Any = {"trust_remote_code": True, "code_revision": revision or None}
    config = transformers.AutoConfig.from_pretrained(
        repository, revision=revision or None, attn_implementation=None, **options
    )
    _resize(config, request)
    autos = [name for name in values["auto_map"] if name.startswith("AutoModel")]
    named = [
        name for name in autos if values["auto_map"][name].endswith(f".{(config.architectures or [''])[0]}")
    ]
    auto = "AutoModelForSequenceClassification" if request.classes else max(named or autos, key=len)
    with Hollow():
        return getattr(transformers, auto).from_config(config, attn_implementation=None, **options).float()


def _refuse_type(values: dict[str, Any]) -> InputError:
    import transformers

    lacks = f"transformers {transformers.__version__} does not know it either"
    if "auto_map" in values:
        return UnknownName(f"{lacks}; the repository has its own code, which --trust-code lets run")
    return UnknownName(f"{lacks}; upgrade transformers, or trace the model as FILE.py:FUNCTION")


def build_config(request: Request) -> Any:
    import transformers

    values = request.config or {}
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if request.trust_code and any(name.startswith("AutoModel") for name in values.get("auto_map", ())):
        return _build_own_code(values, request)
    if values.get("model_type") not in transformers.CONFIG_MAPPING:
        raise _refuse_type(values)
    with offline():
        config = transformers.CONFIG_MAPPING[values["model_type"]].from_dict(harmless(values))
        _resize(config, request)
        kind = _choose_class(config, request.classes)
        if kind.config_class is not type(config) and isinstance(
            config.get_text_config(decoder=True), kind.config_class
        ):
            config = config.get_text_config(decoder=True)  # as AutoModelForCausalLM does
        config.get_text_config(decoder=True).use_cache = False
        try:
            with torch.device(META):
                return kind._from_config(config).float()
        except (RuntimeError, NotImplementedError):  # its constructor reads values
            with Hollow():
                return kind._from_config(config).float()
