"""Trains a small network, and resumes from its checkpoint: CHECKPOINT EPOCHS STEPS [SECONDS_A_BATCH].

With the last, the loader delivers at that rate, so the pace does not depend on the machine's other work."""

import os
import sys
import time
from pathlib import Path

import torch
from tqdm import tqdm

checkpoint, epochs, steps = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
batch_s = float(sys.argv[4]) if len(sys.argv) > 4 else 0
torch.manual_seed(0)
samples = torch.randn(16384, 256)
labels = (samples @ torch.randn(256, 10)).argmax(1)
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
done = 0
if checkpoint.exists():
    done, weights = torch.load(checkpoint)
    model.load_state_dict(weights)

for epoch in range(done + 1, int(os.environ.get("TRAINCAST_UNTIL", epochs)) + 1):
    started = time.monotonic()
    with tqdm(total=steps, desc=f"Epoch {epoch}", mininterval=1) as bar:
        for step in range(1, steps + 1):
            batch = torch.randint(1024, len(samples), (64,))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(samples[batch]), labels[batch]).backward()
            optimizer.step()
            if step == steps:
                with torch.no_grad():
                    right = model(samples[:1024]).argmax(1) == labels[:1024]
                bar.set_postfix(val_accuracy=right.float().mean().item(), refresh=False)
                torch.save((epoch, model.state_dict()), checkpoint)
            time.sleep(max(0, started + step * batch_s - time.monotonic()))
            bar.update()
