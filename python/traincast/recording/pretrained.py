"""Builds pretrained models from their configs alone: no weights are downloaded, read or held."""

import copy
import inspect
import os
from collections.abc import Callable
from typing import Any

import torch

from . import storage
from .dispatch import StandIn, mapped
from .patching import Refusal, on_import, returning, wraps
from .tape import tape

Function = Callable[..., Any]
_LOCATION = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")


def _build(make: Function, *args: Any, **kwargs: Any) -> Any:
    before, StandIn.hollow_host = StandIn.hollow_host, True
    try:
        return make(*args, **kwargs)
    finally:
        StandIn.hollow_host = before


def _quantize(model: Any, settings: Any, dtype: torch.dtype) -> None:
    """bitsandbytes' own layers then quantize themselves, on their way to the GPU."""
    from transformers.quantizers import AutoHfQuantizer  # type: ignore[attr-defined]

    method = settings.get("quant_method") if isinstance(settings, dict) else settings.quant_method
    if (method := getattr(method, "value", method)) not in ("bitsandbytes", None):
        raise Refusal(f"its model is quantized with {method}, which cannot be stood in for; bitsandbytes can")
    quantizer = AutoHfQuantizer.from_config(settings, pre_quantized=False)
    quantizer.preprocess_model(model=model, dtype=dtype, device_map={"": 0}, keep_in_fp32_modules=[])
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight.is_meta:
                data = storage.hollow(weight.shape, dtype, None)
                extras = {key: value for key, value in vars(weight).items() if not key.startswith("_")}
                setattr(module, name, type(weight)(data, requires_grad=False, **extras))
    torch.nn.Module.to(model, storage.CUDA)
    model.hf_quantizer = quantizer
    quantizer.postprocess_model(model)


def _place(model: Any, device_map: Any) -> None:
    places = set(device_map.values()) if isinstance(device_map, dict) else {device_map}
    if len(places) > 1:
        raise Refusal("its device_map spreads the model over several devices, and one GPU is recorded")
    if not places & {None, "cpu", "meta"}:
        torch.nn.Module.to(model, storage.CUDA)


def _patch_transformers(modeling: Any) -> None:
    import transformers

    # Before 5, weights were widened to fp32 unless the caller said otherwise.
    usual = "auto" if int(transformers.__version__.partition(".")[0]) >= 5 else torch.float32

    def from_pretrained(cls: Any, /, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name, config = pretrained_model_name_or_path, kwargs.pop("config", None)
        asked = [kwargs.pop(key, None) for key in ("dtype", "torch_dtype")]
        kernels = {
            key: kwargs.pop(key)
            for key in ("attn_implementation", "experts_implementation")
            if kwargs.get(key)
        }
        quantization, device_map = kwargs.pop("quantization_config", None), kwargs.pop("device_map", None)
        if isinstance(config, transformers.PretrainedConfig):
            config = copy.deepcopy(config)
        else:
            config, kwargs = cls.config_class.from_pretrained(
                config or name, return_unused_kwargs=True, **kwargs
            )
        dtype = asked[0] or asked[1] or usual
        if dtype == "auto":
            dtype = getattr(config, "dtype", None) or vars(config).get("torch_dtype") or torch.float32
        dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
        if "flash" in str(kernels.get("attn_implementation") or config._attn_implementation):
            kernels["attn_implementation"] = "sdpa"
            tape.note("FlashAttention is recorded as PyTorch's SDPA, which does not skip padding.")
        quantization = quantization or getattr(config, "quantization_config", None)
        own = inspect.signature(cls.__init__).parameters.keys() & kwargs.keys()
        dtype_key = "dtype" if hasattr(config, "dtype") else "torch_dtype"
        config.name_or_path = str(name)
        model = _build(
            cls._from_config, config, **{dtype_key: dtype}, **kernels, **{key: kwargs[key] for key in own}
        )
        if quantization:
            _quantize(model, quantization, dtype)
        _place(model, device_map)
        return (
            (model.eval(), {"missing_keys": [], "unexpected_keys": []})
            if kwargs.get("output_loading_info")
            else model.eval()
        )

    modeling.PreTrainedModel.from_pretrained = classmethod(from_pretrained)


def _patch_diffusers(modeling: Any) -> None:
    def from_pretrained(cls: Any, /, pretrained_model_name_or_path: Any, **kwargs: Any) -> Any:
        if kwargs.get("quantization_config"):
            raise Refusal("it quantizes a diffusers model, which cannot be stood in for")
        config = cls.load_config(
            pretrained_model_name_or_path, **{k: kwargs[k] for k in _LOCATION if k in kwargs}
        )
        changes = {key: value for key, value in kwargs.items() if key in config}
        model = _build(cls.from_config, config, **changes)
        if dtype := kwargs.get("torch_dtype") or kwargs.get("dtype"):
            torch.nn.Module.to(model, dtype)
        _place(model, kwargs.get("device_map"))
        return model.eval()

    modeling.ModelMixin.from_pretrained = classmethod(from_pretrained)


def _patch_pipelines(pipelines: Any) -> None:
    def download(cls: Any, /, name: str, **kwargs: Any) -> Any:
        from huggingface_hub import snapshot_download

        location = {key: kwargs[key] for key in _LOCATION[:-1] if key in kwargs}
        return snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model"], **location)

    pipelines.DiffusionPipeline.download = classmethod(download)


def _patch_safetensors(files: Any) -> None:
    @wraps(files, "save_file")
    def _(save: Function, tensors: dict[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        return save({k: t.cpu() for k, t in tensors.items() if not storage.is_hollow(t)}, *args, **kwargs)


class NoWeights(dict[str, Any]):
    """What a download of weights gives."""


def install() -> None:
    on_import("transformers.modeling_utils", _patch_transformers)
    on_import("diffusers.models.modeling_utils", _patch_diffusers)
    on_import("diffusers.pipelines.pipeline_utils", _patch_pipelines)
    on_import("safetensors.torch", _patch_safetensors)
    on_import("timm.models._builder", lambda timm: setattr(timm, "load_pretrained", returning(None)))
    torch.hub.load_state_dict_from_url = lambda *args, **kwargs: NoWeights()

    @wraps(torch.nn.Module, "load_state_dict")
    def _(load: Function, self: Any, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        return load(
            self, self.state_dict() if isinstance(state_dict, NoWeights) else state_dict, *args, **kwargs
        )

    @wraps(torch, "load")
    def _(load: Function, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Maps the file, so that a checkpoint's weights are never read."""
        if isinstance(f, str | os.PathLike) and os.path.isfile(f):
            with open(f, "rb") as file:
                kwargs.setdefault("mmap", file.read(2) == b"PK")
        loaded = load(f, "cpu", *args, **kwargs)
        to_gpu = isinstance(map_location, str | torch.device) and torch.device(map_location).type == "cuda"
        return mapped(torch.Tensor.cuda, loaded) if to_gpu else loaded
