"""What can be told only from the whole graph."""

from collections import defaultdict

from .graph import PRODUCTS, SCANS, Graph, Op, Region, ancestors


def prune(graph: Graph) -> None:
    """Drops what no output needs, such as checks on a mask. Layers stay, as they do run, but only forward."""
    needed = ancestors(graph.outputs)
    running = ancestors(op for op in graph.ops if op.kind in PRODUCTS or op.kind == "input") | needed
    graph.ops = [op for op in graph.ops if op in running]
    for op in graph.ops:
        if op not in needed and op.kind != "input":
            op.attributes["detached"] = True
    main = graph.outputs[0]
    if graph.ops[-1] is not main:
        graph.ops.append(
            Op("view", main.shape, [main], [], {}, "", "output", None, main.batched, main.from_data)
        )


def note_idle_weights(graph: Graph) -> None:
    used = {weight for op in graph.ops for weight in op.weights}
    if idle := [weight for weight in graph.weights if weight not in used]:
        count, largest = (
            sum(weight.elements for weight in idle),
            max(idle, key=lambda weight: weight.elements),
        )
        graph.notes.append(f"{count:,} parameters, such as {largest.name}, take no part in this forward pass")


def share_experts(graph: Graph, share: float) -> None:
    for weight in graph.weights:
        if "experts" in weight.name.split("."):
            weight.active_share = share


def mark_training_only(graph: Graph, evaluated_modules: set[str]) -> None:
    main = ancestors(graph.outputs[:1])
    for op in graph.ops:
        if op not in main and op.module not in evaluated_modules:
            op.attributes["training_only"] = True


def _is_adapter(op: Op) -> bool:
    return any(part.startswith("lora_") for part in op.name.split("."))


def _feeders(op: Op) -> list[Op] | None:
    """The linear layers of its block that alone make the operator's input; None if anything else does."""
    ends = ancestors(
        op.inputs[:1], lambda at: at.kind != "linear" and at.region is op.region and at.from_data
    )
    if any(at.from_data and (at.region is not op.region or at.kind == "dispatch") for at in ends):
        return None
    return [at for at in ends if at.kind == "linear" and at.from_data and not _is_adapter(at)]


def mark_splits(graph: Graph) -> None:
    """In a transformer layer, tensor parallelism divides each run from linear layers to a linear layer."""
    layers: dict[Region | None, list[Op]] = defaultdict(list)
    for op in graph.ops:
        layers[op.region].append(op)
    layers.pop(None, None)
    for ops in layers.values():
        if not any(op.kind in ("attention", "softmax", *SCANS) for op in ops):
            continue
        for op in ops:
            feeders = _feeders(op) if op.kind == "linear" and not _is_adapter(op) else None
            if feeders and all(feeder.attributes.get("split") != "rows" for feeder in feeders):
                op.attributes["split"] = "rows"
                for feeder in feeders:
                    feeder.attributes["split"] = "columns"


def mark_head(graph: Graph) -> None:
    last = ancestors(graph.outputs[:1], lambda op: not op.weights and op.region is None)
    heads = [op for op in last if op.kind == "linear" and op.region is None and not _is_adapter(op)]
    if len(heads) != 1:
        return
    heads[0].attributes["head"] = True
    if any("split" in op.attributes for op in graph.ops):
        for op in graph.ops:
            if (
                op.kind == "embedding"
                and op.weights
                and op.weights[0].shape[0] == heads[0].shape[-1]
                and op.from_data
            ):
                op.attributes["split"], heads[0].attributes["split"] = "rows", "columns"


def mark_fp32_softmax(graph: Graph) -> None:
    """The families with RMSNorm cast their scores to fp32 in eager attention, unless it has sinks."""
    with_rms = {op.region for op in graph.ops if op.attributes.get("norm") == "rms"}
    for op in graph.ops:
        if op.kind == "attention" and op.region in with_rms and not op.weights:
            op.attributes["fp32_softmax"] = True
