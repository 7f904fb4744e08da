"""A residual image classifier, with a loader's workers and an evaluation before training."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = 7
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Residual(nn.Sequential):
    def forward(self, x):
        return torch.relu(x + super().forward(x))


def stage(inputs, outputs):
    body = Residual(nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs))
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU(True), body)


model = nn.Sequential(stage(3, 32), stage(32, 64), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))
model.to(device)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, foreach=True)
images = TensorDataset(torch.randn(320, 3, 32, 32), torch.randint(10, (320,)))
loader = DataLoader(images, 32, shuffle=True, num_workers=1, pin_memory=torch.cuda.is_available())
with torch.inference_mode():
    print(model.eval()(images[:4][0].to(device, copy=True)).argmax(1).tolist())
model.train()
for epoch in range(EPOCHS):
    for x, y in loader:
        x, y = x.to(device, non_blocking=True, copy=True), y.to(device, non_blocking=True, copy=True)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        print(f"{epoch}: {loss:.3f}")
