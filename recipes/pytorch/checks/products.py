"""Matrix products that take another way here than in the official wheel, which has MKL."""

import math

import torch

rows, columns = torch.ones(6, 1, 30).bfloat16(), torch.ones(6, 30, 30).bfloat16()
transposed = torch.zeros(6, 30, 1).bfloat16().mT
assert (torch.bmm(rows, columns, out=transposed) == 30).all()

ones = torch.ones(2, 2)
assert torch.addmm(ones * math.nan, torch.eye(2).to_sparse_csr(), ones, beta=0).equal(ones)
print("the unusual products are right")
