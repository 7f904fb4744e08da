"""A one-stage detector: anchors are matched to each image's own boxes, and hard negatives are mined."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
samples = [(torch.randn(3, 96, 96), torch.rand(1 + i % 4, 2) * 96) for i in range(64)]
loader = DataLoader(samples, 4, collate_fn=lambda batch: tuple(zip(*batch, strict=True)))


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.GroupNorm(4, 32), nn.SiLU())
        self.coarse = nn.Sequential(nn.Conv2d(32, 32, 3, 2, 1, groups=4), nn.SiLU())
        self.head = nn.Conv2d(32, 3, 3, padding=1)
        self.register_buffer("anchors", torch.cartesian_prod(*[torch.arange(1.0, 96, 2)] * 2))

    def forward(self, images, centres):
        fine = self.fine(torch.stack(images))
        outputs = (
            self.head(fine + F.interpolate(self.coarse(fine), scale_factor=2.0)).flatten(2).transpose(1, 2)
        )
        loss = 0
        for output, wanted in zip(outputs, centres, strict=True):
            if (wanted < 0).any():
                raise ValueError("a box lies outside its image")
            distance, nearest = (self.anchors[:, None] - wanted).norm(dim=-1).min(1)
            matched = distance < 6
            errors = F.binary_cross_entropy_with_logits(output[:, 0], matched.float(), reduction="none")
            hard = errors[~matched].topk(3 * int(matched.sum())).values
            offsets = wanted[nearest[matched]] - self.anchors[matched]
            loss = loss + errors[matched].sum() + hard.sum() + F.smooth_l1_loss(output[matched, 1:], offsets)
        return loss


model = Detector().to(device)
optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, foreach=True)
for images, centres in loader:
    loss = model([x.to(device, copy=True) for x in images], [c.to(device) for c in centres])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
