"""LoRA on a pretrained U-Net with a frozen autoencoder, under Accelerate."""

import sys

import torch
from accelerate import Accelerator
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from peft import LoraConfig
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator()
unet = UNet2DConditionModel.from_pretrained(sys.argv[1], subfolder="unet").requires_grad_(False)
vae = AutoencoderKL.from_pretrained(sys.argv[1], subfolder="vae").requires_grad_(False).to(accelerator.device)
unet.add_adapter(LoraConfig(r=4, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
scheduler = DDPMScheduler()
optimizer = torch.optim.AdamW([weight for weight in unet.parameters() if weight.requires_grad], foreach=True)
loader = DataLoader(TensorDataset(torch.randn(40, 3, 16, 16), torch.randn(40, 8, 32)), 4)
unet, optimizer, loader = accelerator.prepare(unet, optimizer, loader)
for _epoch in range(5):
    for images, prompts in loader:
        latents = vae.encode(images).latent_dist.sample()
        noise, times = torch.randn_like(latents), torch.randint(1000, (len(latents),), device=latents.device)
        predicted = unet(scheduler.add_noise(latents, noise, times), times, prompts).sample
        accelerator.backward(torch.nn.functional.mse_loss(predicted, noise))
        optimizer.step()
        optimizer.zero_grad()
