"""Trains a job in PyTorch, with the loop that its tutorials teach."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from traincast.measuring.backend import LEARNING_RATE, Function, Shape, UnsupportedError
from traincast.measuring.clock import Clock
from traincast.measuring.original import load_original
from traincast.measuring.replica import Input, Replica, build_replica
from traincast.measuring.torch_backend import TorchBackend

OPTIMIZERS: dict[str, tuple[str, dict[str, float]]] = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "rmsprop": ("RMSprop", {}),
    "adam": ("Adam", {}),
    "adamw": ("AdamW", {}),
    "adafactor": ("Adafactor", {}),
    "adadelta": ("Adadelta", {}),
    "adagrad": ("Adagrad", {}),
    "adamax": ("Adamax", {}),
    "nadam": ("NAdam", {}),
}
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "categorical_crossentropy": lambda out, y: functional.cross_entropy(
        out.reshape(y.numel(), -1), y.flatten()
    ),
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "mape": lambda out, y: ((out - y) / y).abs().mean(),
    "msle": lambda out, y: functional.mse_loss(out.clamp(min=0).log1p(), y.log1p()),
    "poisson": functional.poisson_nll_loss,
}
WEIGHT_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp64": torch.float64}
AUTOCAST_TYPES = {"amp-fp16": torch.float16, "amp-bf16": torch.bfloat16}


class ReplicaModule(nn.Module):
    def __init__(self, replica: Replica, layers: nn.ModuleList) -> None:
        super().__init__()
        self.replica = replica
        self.layers = layers

    def forward(self, *inputs: Tensor) -> Any:
        return self.replica(inputs)


def make_optimizer(name: str, model: nn.Module) -> Any:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if not weights:
        raise UnsupportedError("the model has no weights to train")
    if name == "none":
        return None
    kind, options = OPTIMIZERS.get(name, ("", {}))
    if not hasattr(torch.optim, kind):
        raise UnsupportedError(f"PyTorch {torch.__version__} has no optimizer {name}")
    return getattr(torch.optim, kind)(weights, lr=LEARNING_RATE, **options)


def main_output(output: Any) -> Tensor:
    """The first tensor of a tuple, a dictionary or a Hugging Face output."""
    while not isinstance(output, Tensor):
        output = next(iter(output.values() if isinstance(output, dict) else output))
    return output


class Trainer:
    def __init__(self, wants_gpu: bool, threads: int) -> None:
        self.on_gpu = wants_gpu and torch.cuda.is_available()
        self.device = torch.device("cuda" if self.on_gpu else "cpu")
        # Gradients vanish in deep random networks, and some CPUs take a hundred times as long on subnormals.
        torch.set_flush_denormal(True)
        torch.set_num_threads(threads)

    def is_out_of_memory(self, error: Exception) -> bool:
        words = ("out of memory", "can't allocate memory", "bad_alloc", "Storage size calculation overflowed")
        return any(word in str(error) for word in words)

    def peak_device_bytes(self) -> int:
        return torch.cuda.max_memory_allocated()

    def start_afresh(self) -> None:
        torch.manual_seed(0)
        if "torch._dynamo" in sys.modules:  # past 8 compilations of one function, it would run eagerly
            torch.compiler.reset()
        if self.on_gpu:
            torch.cuda.empty_cache()

    def forget_peak(self) -> None:
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()

    def prepare(self, job: dict[str, Any], graph: Any) -> Any:
        """Imports what the model needs, which is no part of its set-up time."""
        return load_original(job, graph)

    def build(
        self, job: dict[str, Any], graph: dict[str, Any], original: Any
    ) -> tuple[nn.Module, list[Input]]:
        if original:
            model, inputs = original.build()
            return model.train(), inputs
        backend = TorchBackend(eager_attention=job.get("attention") == "eager")
        replica = build_replica(graph, backend)
        return ReplicaModule(replica, backend.modules), replica.inputs

    def batch(self, job: dict[str, Any], inputs: list[Input]) -> list[Tensor]:
        tensors = []
        for each in inputs:
            shape = (job["batch_size"], *each.shape)
            dtype = WEIGHT_TYPES.get(job["precision"], torch.float32)
            tensor = torch.ones(shape, dtype=torch.long) if each.integer else torch.randn(shape, dtype=dtype)
            if job.get("memory_format") == "channels_last" and tensor.dim() == 4:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            tensors.append(tensor if job.get("host_copy") else tensor.to(self.device))
        return tensors

    def targets(self, loss: str, shape: Shape, dtype: torch.dtype) -> Tensor:
        if loss == "categorical_crossentropy":
            return torch.randint(shape[-1], shape[:-1], device=self.device)
        return torch.rand(shape, dtype=dtype, device=self.device) + 0.5

    def stepper(self, job: dict[str, Any], model: nn.Module, batch: list[Tensor]) -> Function:
        optimizer = make_optimizer(job["optimizer"], model)
        forward = torch.compile(model) if job.get("compile") else model
        loss_of, passes, host_copy = (
            LOSSES[job["loss"]],
            range(job.get("grad_accum", 1)),
            job.get("host_copy"),
        )
        reduced = AUTOCAST_TYPES.get(job["precision"])
        autocast = (lambda: torch.autocast(self.device.type, reduced)) if reduced else contextlib.nullcontext
        scaler = torch.amp.GradScaler() if self.on_gpu and reduced == torch.float16 else None
        targets = None

        def step() -> None:
            nonlocal targets
            (optimizer or model).zero_grad()
            for _ in passes:
                with autocast():
                    output = main_output(
                        forward(*([x.to(self.device) for x in batch] if host_copy else batch))
                    )
                    if targets is None:
                        targets = self.targets(job["loss"], output.shape, output.dtype)
                    loss = loss_of(output, targets)
                torch.autograd.backward(scaler.scale(loss) if scaler else loss)
            if optimizer and scaler:
                # At the usual scale, random targets would overflow and the update would be passed over.
                scaler.step(optimizer)
                scaler.update(1.0)
            elif optimizer:
                optimizer.step()

        return step

    def train(self, job: dict[str, Any], graph: dict[str, Any], original: Any, clock: Clock) -> int:
        """Returns the number of weights trained."""
        if job["precision"] == "fp8":
            raise UnsupportedError("PyTorch alone does not train in fp8")
        torch.backends.cuda.matmul.allow_tf32 = job["precision"] == "tf32"
        torch.backends.cudnn.allow_tf32 = job["precision"] != "fp32"
        torch.backends.cudnn.benchmark = True
        model, inputs = self.build(job, graph, original)
        model.to(self.device, WEIGHT_TYPES.get(job["precision"]))
        if job.get("memory_format") == "channels_last":
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload,unused-ignore]
        self.run(self.stepper(job, model, self.batch(job, inputs)), clock.runs())
        return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)

    def run(self, step: Function, counts: Iterator[int]) -> None:
        for count in counts:
            for _ in range(count):
                step()
            if self.on_gpu:
                torch.cuda.synchronize()
