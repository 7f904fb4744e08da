"""torchvision's detectors. Their training pass matches boxes by value, which shapes cannot follow, so the
networks that it runs are called here in the same order."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .hollow import META
from .tape import Tape


def is_detector(module: nn.Module) -> bool:
    inherited = any(
        kind.__module__.startswith("torchvision.models.detection") for kind in type(module).__mro__
    )
    return inherited and hasattr(module, "transform")


def _pool_regions(tape: Tape, pool: Any, features: list[Tensor], count: int) -> Tensor:
    regions = torch.empty((count, features[0].shape[1], *pool.output_size), device=META)
    tape.emit("copy", regions, features, detail="roi_align")
    return regions


def _second_stage(tape: Tape, heads: Any, features: list[Tensor]) -> list[Tensor]:
    sampler = heads.fg_bg_sampler
    count, positive = (
        sampler.batch_size_per_image,
        int(sampler.batch_size_per_image * sampler.positive_fraction),
    )
    outputs = list(
        heads.box_predictor(heads.box_head(_pool_regions(tape, heads.box_roi_pool, features, count)))
    )
    for task in ("mask", "keypoint"):
        if (pool := getattr(heads, f"{task}_roi_pool")) is not None:
            regions = getattr(heads, f"{task}_head")(_pool_regions(tape, pool, features, positive))
            outputs.append(getattr(heads, f"{task}_predictor")(regions))
            tape.note(f"the {task} head takes {positive} regions of each image, the most that are sampled")
    return outputs


def training_pass(tape: Tape, detector: Any) -> Callable[[Tensor], Any]:
    def forward(image: Tensor) -> list[Tensor]:
        tape.note("matching boxes and suppressing overlaps are not counted")
        resize = detector.transform.eval()  # the largest of the sizes that training draws from
        features = detector.backbone(resize([image[0]])[0].tensors)
        levels = [features] if isinstance(features, Tensor) else list(features.values())
        if hasattr(detector, "roi_heads"):
            scores, boxes = detector.rpn.head(levels)
            return [*_second_stage(tape, detector.roi_heads, levels), *scores, *boxes]
        outputs = detector.head(levels)
        return [outputs.pop("cls_logits"), *outputs.values()]

    return forward
