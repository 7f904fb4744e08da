"""A stack of layers under torchrun, with FSDP 2, FSDP 1 or DDP."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

gpu = torch.cuda.is_available()
device = torch.device(int(os.environ["LOCAL_RANK"])) if gpu else torch.device("cpu")
if not dist.is_initialized():
    dist.init_process_group("nccl")
if gpu:
    torch.cuda.set_device(device)


class Layer(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))


model = nn.Sequential(*(Layer() for _ in range(4)))
if sys.argv[1] == "fsdp2":
    for part in (*model, model):
        fully_shard(part)
elif sys.argv[1] == "fsdp1":
    model = FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy([Layer]), device_id=device)
else:
    model = nn.parallel.DistributedDataParallel(model.to(device), device_ids=[device.index] if gpu else None)
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
for _step in range(100):
    loss = model(torch.randn(256, 256, device=device)).pow(2).mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    dist.all_reduce(loss.detach())
