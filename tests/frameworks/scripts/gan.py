"""A Wasserstein GAN: a gradient penalty, three critic updates to one, and a moving average."""

import copy

import torch
from torch import nn

device = "cuda:0" if torch.cuda.is_available() else "cpu"
generator = nn.Sequential(
    nn.ConvTranspose2d(64, 64, 8), nn.ReLU(), nn.ConvTranspose2d(64, 3, 4, 2, 1), nn.Tanh()
).to(device)
critic = nn.Sequential(nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(4096, 1)).to(
    device
)
average = copy.deepcopy(generator).requires_grad_(False)
generating, judging = (torch.optim.Adam(net.parameters(), foreach=True) for net in (generator, critic))

for iteration in range(3000):
    real, noise = torch.randn(32, 3, 16, 16, device=device), torch.randn(32, 64, 1, 1, device=device)
    fake = generator(noise).detach()
    mixed = torch.lerp(real, fake, torch.rand(32, 1, 1, 1, device=device)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
    judging.zero_grad()
    (critic(fake).mean() - critic(real).mean() + (slope.flatten(1).norm(dim=1) - 1).pow(2).mean()).backward()
    judging.step()
    if iteration % 3 == 2:
        generating.zero_grad()
        (-critic(generator(noise)).mean()).backward()
        generating.step()
        with torch.no_grad():
            for slow, fast in zip(average.parameters(), generator.parameters(), strict=True):
                slow.lerp_(fast, 0.01)
