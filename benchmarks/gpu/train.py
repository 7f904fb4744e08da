"""An ordinary training script, for traincast to record: train.py encoder|unet|lstm BATCH WIDTH"""

import sys

import torch
from timing import STEPS, Steps, report
from torch import nn


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.GroupNorm(8, width), nn.SiLU())
        self.middle = nn.Sequential(
            nn.Conv2d(width, 4 * width, 3, 2, 1), nn.SiLU(), nn.ConvTranspose2d(4 * width, width, 2, 2)
        )
        self.head = nn.Conv2d(2 * width, 3, 3, padding=1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        skip = self.stem(images)
        return torch.as_tensor(self.head(torch.cat([skip, self.middle(skip)], 1)))


def build(network: str, width: int) -> tuple[nn.Module, tuple[int, ...]]:
    if network == "unet":
        return UNet(width), (3, 128, 128)
    if network == "lstm":
        return nn.LSTM(width, width, 3, batch_first=True), (128, width)
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, 6), (width // 2, width)


def main(network: str, batch: str, width: str) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, shape = build(network, int(width))
    model.to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    inputs, steps = torch.randn(int(batch), *shape, device=device), Steps()
    for _ in range(STEPS):
        output = model(inputs)
        nn.functional.mse_loss(output[0] if network == "lstm" else output, inputs).backward()  # type: ignore[no-untyped-call,unused-ignore]
        optimizer.step()
        optimizer.zero_grad()
        steps.end_one()
    report(steps.measured())


if __name__ == "__main__":
    main(*sys.argv[1:])
