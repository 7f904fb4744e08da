"""A graph network on one whole graph: messages by index, then a sparse product, and a mask of nodes."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
NODES, EDGES, WIDTH = 2000, 16000, 64
torch.manual_seed(0)
features, labels = torch.randn(NODES, WIDTH).to(device), torch.randint(7, (NODES,)).to(device)
edges, trained = torch.randint(NODES, (2, EDGES)), (torch.rand(NODES) < 0.3).to(device)
adjacency = torch.sparse_coo_tensor(edges, torch.ones(EDGES), (NODES, NODES), check_invariants=True).to(
    device
)
edges = edges.to(device)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.messages = nn.ModuleList(nn.Linear(2 * WIDTH, WIDTH) for _ in range(2))
        self.head = nn.Linear(WIDTH, 7)

    def forward(self, x):
        for layer in self.messages:
            sent = layer(torch.cat([x[edges[0]], x[edges[1]]], 1)).relu()
            x = x.new_zeros(int(edges.max()) + 1, WIDTH).index_add_(0, edges[1], sent)
        return self.head(torch.sparse.mm(adjacency, x))


model = Network().to(device)
optimizer = torch.optim.Adam(model.parameters(), foreach=True)
for _epoch in range(1, 201):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(features)[trained], labels[trained]).backward()
    optimizer.step()
