"""A student and its teacher under Lightning."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def network(width):
    hidden = nn.Linear(width, 4 * width), nn.Mish(), nn.Linear(4 * width, width), nn.LayerNorm(width)
    return nn.Sequential(nn.Linear(32, width), *hidden, nn.Linear(width, 10))


class Distilled(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.student, self.teacher = network(64), network(128).requires_grad_(False)

    def training_step(self, batch, index):
        loss = nn.functional.mse_loss(self.student(batch[0]), self.teacher(batch[0]))
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, index):
        self.log("spread", self.student(batch[0]).std())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.student.parameters(), foreach=True)


loader = DataLoader(TensorDataset(torch.randn(160, 64, 32)), 16)
lightning.Trainer(max_epochs=3, logger=False).fit(Distilled(), loader, loader)
