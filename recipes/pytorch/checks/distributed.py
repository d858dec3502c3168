"""Ranks that see different data must keep equal weights under DistributedDataParallel.

The argument names the backend. With none, PyTorch chooses.
"""

import sys

import torch
import torch.distributed as dist

dist.init_process_group(*sys.argv[1:])
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1, bias=False))
start = model.module.weight.detach().clone()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()

weights = [torch.empty_like(start) for _ in range(dist.get_world_size())]
dist.all_gather(weights, model.module.weight.detach())
assert not weights[0].equal(start)
assert all(other.equal(weights[0]) for other in weights)
dist.barrier()
if dist.get_rank() == 0:
    print(f"{len(weights)} ranks ended with equal weights")
# The group's thread may still hold a tensor, and PyTorch aborts if it lets go while Python exits.
del model
dist.destroy_process_group()
