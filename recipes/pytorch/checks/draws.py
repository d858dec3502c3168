"""Dropout must draw the official wheel's numbers, however many threads share the work."""

import numpy
import torch

MODULUS, MULTIPLIER, COUNT = 2**31 - 1, 1132489760, 20_001

seed = int(numpy.random.RandomState(7).randint(2**32, dtype=numpy.uint64))
numbers = [seed * pow(MULTIPLIER, place, MODULUS) % MODULUS for place in range(COUNT)]
uniform = torch.tensor(numbers, dtype=torch.float64) / MODULUS
for threads in (1, 3):
    torch.set_num_threads(threads)
    for tensor in (torch.empty(COUNT), torch.empty(COUNT, 2)[:, 0]):
        torch.manual_seed(7)
        assert tensor.bernoulli_(0.9).equal((uniform <= 0.9).float())
        torch.manual_seed(7)
        assert torch.allclose(tensor.exponential_(2), -uniform.log().float() / 2, atol=1e-6)
print("the draws are the wheel's")
