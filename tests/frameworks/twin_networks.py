"""Four networks, each as a PyTorch module and as a layer list."""

import torch
from torch import nn


def dense():
    return nn.Sequential(
        nn.Linear(784, 2048), nn.ReLU(), nn.Linear(2048, 1024), nn.Tanh(), nn.Linear(1024, 10)
    )


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, stride=2), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1, groups=64), nn.SiLU()),
        *(nn.AvgPool2d(3), nn.Flatten(), nn.Linear(64 * 5 * 5, 10)),
    )


class Recurrent(nn.Module):
    """A GRU, because PyTorch's LSTM has one more bias than Keras's."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(1000, 64)
        self.first = nn.GRU(64, 128, batch_first=True, bidirectional=True)
        self.second = nn.GRU(256, 128, batch_first=True)
        self.head = nn.Linear(128, 10)

    def forward(self, ids):
        return self.head(self.second(self.first(self.embedding(ids))[0])[0][:, -1])


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(256, 256) for _ in range(4))
        self.norm = nn.LayerNorm(256)
        self.mlp = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 10))

    def forward(self, x):
        heads = [
            layer(x).unflatten(2, (4, 64)).transpose(1, 2) for layer in (self.query, self.key, self.value)
        ]
        attended = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return self.mlp(self.norm(x + self.output(attended)))


def recurrent():
    return Recurrent()


def attention():
    return Attention()


INPUTS = {"dense": [784], "convolutional": [3, 64, 64], "recurrent": [50], "attention": [128, 256]}

LAYERS = {
    "dense": [
        {"type": "Dense", "units": 2048, "activation": "relu"},
        {"type": "Dense", "units": 1024, "activation": "tanh"},
        {"type": "Dense", "units": 10},
    ],
    "convolutional": [
        {"type": "Conv2D", "filters": 32, "kernel_size": 3, "padding": "same", "use_bias": False},
        {"type": "BatchNormalization"},
        {"type": "ReLU"},
        {"type": "MaxPooling2D"},
        {"type": "Conv2D", "filters": 64, "kernel_size": 3, "strides": 2, "activation": "relu"},
        {"type": "DepthwiseConv2D", "kernel_size": 3, "padding": "same", "activation": "silu"},
        {"type": "AveragePooling2D", "pool_size": 3},
        {"type": "Flatten"},
        {"type": "Dense", "units": 10},
    ],
    "recurrent": [
        {"type": "Embedding", "input_dim": 1000, "output_dim": 64},
        {"type": "Bidirectional", "layer": {"type": "GRU", "units": 128, "return_sequences": True}},
        {"type": "GRU", "units": 128},
        {"type": "Dense", "units": 10},
    ],
    "attention": [
        {"type": "MultiHeadAttention", "num_heads": 4, "key_dim": 64, "name": "attended"},
        {"type": "Add", "inputs": ["input", "attended"]},
        {"type": "LayerNormalization"},
        {"type": "Dense", "units": 1024, "activation": "gelu"},
        {"type": "Dense", "units": 10},
    ],
}
