"""An ordinary training script, on random tokens. docs/guides/train-py.md forecasts it."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--steps", type=int, default=20_000)
args = parser.parse_args()

VOCABULARY, WIDTH, LENGTH = 32_000, 512, 256
layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
layers = nn.TransformerEncoder(layer, 8)
model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), layers, nn.Linear(WIDTH, VOCABULARY)).cuda()
optimizer = torch.optim.AdamW(model.parameters())

for step in range(args.steps):
    tokens = torch.randint(VOCABULARY, (args.batch_size, LENGTH)).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        logits = model(tokens)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    optimizer.zero_grad()
    if step % 1000 == 0:
        torch.save(model.state_dict(), "checkpoint.pt")
