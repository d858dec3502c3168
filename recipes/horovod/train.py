"""Trains a small convolutional net on every rank, each with its own data."""

import horovod.torch as hvd
import torch
from torch import nn

CLASSES, BATCH, STEPS = 4, 16, 40

hvd.init()
torch.manual_seed(0)
shapes = torch.randn(CLASSES, 3, 12, 12)

# From here the ranks differ, so only Horovod can make their weights agree.
torch.manual_seed(1 + hvd.rank())
net = nn.Sequential(
    nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.Flatten(), nn.Linear(8 * 8 * 8, CLASSES)
)
hvd.broadcast_parameters(net.state_dict(), root_rank=0)
optimizer = hvd.DistributedOptimizer(
    torch.optim.SGD(net.parameters(), lr=0.03), named_parameters=net.named_parameters()
)

losses = []
for _ in range(STEPS):
    labels = torch.randint(CLASSES, (BATCH,))
    images = shapes[labels] + 0.5 * torch.randn(BATCH, 3, 12, 12)
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(net(images), labels)
    loss.backward()
    optimizer.step()
    losses.append(loss.item())

weights = hvd.allgather(nn.utils.parameters_to_vector(net.parameters()).detach().unsqueeze(0))
assert losses[-1] < losses[0] / 2, losses
assert all(torch.equal(row, weights[0]) for row in weights)
if hvd.rank() == 0:
    print(f"the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"{hvd.size()} ranks ended with equal weights")
