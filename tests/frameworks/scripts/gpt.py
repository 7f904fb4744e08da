"""A small GPT in a plain loop, with accumulation and the usual switches."""

import argparse
import math

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
for flag, default in (
    ("batch-size", 8),
    ("accumulate", 2),
    ("layers", 3),
    ("width", 128),
    ("max-iters", 500),
):
    parser.add_argument(f"--{flag}", type=int, default=default)
for flag in ("amp", "checkpoint", "compile"):
    parser.add_argument(f"--{flag}", action="store_true")
args = parser.parse_args()
device = "cuda" if torch.cuda.is_available() else "cpu"
VOCABULARY, CONTEXT = 1024, 128


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x):
        q, k, v = (t.unflatten(-1, (4, -1)).transpose(1, 2) for t in self.qkv(self.norms[0](x)).chunk(3, -1))
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class GPT(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(args.layers))
        self.head = nn.Linear(width, VOCABULARY, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, ids):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if args.checkpoint else block(x)
        return self.head(x)


model = GPT(args.width).to(device)
model = torch.compile(model) if args.compile else model
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
scaler = torch.amp.GradScaler(enabled=args.amp)
for iteration in range(args.max_iters):
    for _ in range(args.accumulate):
        text = torch.randint(VOCABULARY, (args.batch_size, CONTEXT + 1)).to(device)
        with torch.autocast(device, torch.float16, enabled=args.amp):
            logits = model(text[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())
        scaler.scale(loss).backward()
    if not torch.isfinite(loss):
        raise SystemExit("diverged")
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    print(iteration, math.exp(min(loss.item(), 20)))
