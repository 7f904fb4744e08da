"""Traces a model of transformers from its config alone."""

import inspect
import re
from typing import Any

from traincast._errors import InputError

from .capture import capture_sample
from .document import write_document
from .graph import SCANS, Graph
from .request import Request
from .samples import Sample, samples_for

TOWERS = {
    "vision": r"vision_(tower|model|encoder)|visual",
    "audio": r"audio_(tower|model|encoder)",
    "projector": r"\w*projector|connector|merger|aligner|embed_vision",
}
HEADS = {
    "language modelling": ("CausalLM", "MaskedLM", "ConditionalGeneration", "LMHeadModel"),
    "token classification": ("TokenClassification",),
    "classification": ("Classification",),
    "question answering": ("QuestionAnswering",),
    "none": ("Model",),
}


def _check(graph: Graph, model: Any, sample: Sample) -> None:
    """Refuses what would be traced, but not as a GPU runs it."""
    decays = any(name.endswith(".A_log") for name, _ in model.named_parameters())
    if decays and not any(op.kind in SCANS for op in graph.ops):
        raise InputError(
            "its state-space layers would be traced as their slow reference code; upgrade transformers, or "
            "time the real run with `traincast pilot`"
        )
    for op in graph.ops:
        rows = op.weights[0].shape[0] if op.kind == "embedding" and op.weights else sample.tokens
        learnt = op.name.endswith(("position_embeddings", "embed_positions", "wpe", "position_embedding"))
        if learnt and len(op.shape) == 2 and rows < op.shape[0] == sample.tokens:
            raise InputError(f"the model has learned positions for {rows} tokens; lower `seq_len`")


def _towers(model: Any) -> dict[str, Any]:
    """The modules that a job's `frozen` means by vision_tower, audio_tower and multi_modal_projector."""
    paths = [path for path, _ in model.named_modules() if path.count(".") < 3 and ".layers" not in path]
    found = {
        role: [path for path in paths if re.fullmatch(names, path.rpartition(".")[2])]
        for role, names in TOWERS.items()
    }
    return (
        {"towers": {role: paths for role, paths in found.items() if paths}}
        if found["vision"] or found["audio"]
        else {}
    )


def facts_of(model: Any) -> dict[str, Any]:
    """Empty unless the model is one of transformers', perhaps under peft's adapters."""
    if type(model).__module__.startswith("peft.") and hasattr(model, "get_base_model"):
        model = model.get_base_model()
    if not any(kind.__module__ == "transformers.modeling_utils" for kind in type(model).__mro__):
        return {}
    name = type(model).__name__
    facts: dict[str, Any] = {"family": model.config.model_type, **_towers(model)}
    if head := next((head for head, endings in HEADS.items() if name.endswith(endings)), None):
        facts["head"] = head
    return facts


def _write(graph: Graph, model: Any, sample: Sample) -> dict[str, Any]:
    import transformers

    name = type(model).__name__
    traced = f"{name} was traced with transformers {transformers.__version__}."
    graph.notes[:0] = [(traced, "detail"), *sample.notes]
    return write_document(graph, name) | {
        "input": sample.input,
        "tokens": sample.tokens,
        "facts": facts_of(model),
    }


def trace_pretrained(model: Any, request: Request) -> dict[str, Any]:
    failures: list[Exception] = []
    uncached = {"use_cache": False} if "use_cache" in inspect.signature(model.forward).parameters else {}
    for sample in samples_for(model, request):
        if isinstance(sample, Exception):
            failures.append(sample)
            continue
        try:
            graph = capture_sample(model, sample.keywords | uncached)
        except InputError as error:
            failures.append(error)
            continue
        _check(graph, model, sample)
        if (request.config or {}).get("quantization_config"):
            graph.notes.append("The config's quantization_config is ignored: the job's weight_bits decides.")
        return _write(graph, model, sample)
    cause = next((each for each in failures if "seq_len" in str(each)), failures[0])
    raise InputError(
        f"{type(model).__name__} did not run on a made-up sample ({cause}); trace it as FILE.py:FUNCTION "
        "with example inputs, or forecast the script with `traincast estimate -- python SCRIPT`"
    )
