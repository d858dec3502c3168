"""PyTorch builds without a library that it missed, and raises only when it is needed."""

import json
import time

import functorch
import numpy
import torch

torch.manual_seed(0)
matrix, vector = torch.randn(6, 6, dtype=torch.float64), torch.randn(6, dtype=torch.float64)
assert torch.allclose(matrix @ torch.linalg.solve(matrix, vector), vector)
left, values, right = torch.linalg.svd(matrix)
assert torch.allclose(left * values @ right, matrix)
assert torch.allclose(torch.matmul(*torch.linalg.qr(matrix)), matrix)

rows, columns = torch.randn(2, 8, 20, 30, dtype=torch.float64)
assert torch.allclose(rows @ columns.mT, (rows[:, :, None] * columns[:, None]).sum(-1))

# BLAS libraries differ in how they return a complex value. SSL2's crash in single precision is a
# known issue, which the report lists.
has_ssl2 = "BLAS_INFO=ssl2" in torch.__config__.show()
for kind in [torch.complex128] if has_ssl2 else [torch.complex64, torch.complex128]:
    first, second = torch.randn(2, 40, dtype=kind)
    assert torch.allclose(first.dot(second), (first * second).sum(), atol=1e-4)
    assert torch.allclose(first.vdot(second), (first.conj() * second).sum(), atol=1e-4)

assert numpy.allclose(torch.fft.fft(vector).numpy(), numpy.fft.fft(vector.numpy()))

with torch.profiler.profile() as profile, torch.profiler.record_function("pause"):
    time.sleep(0.1)
    matrix.mm(matrix)
profile.export_chrome_trace("trace.json")
with open("trace.json") as trace:
    in_trace = {event["name"]: event.get("dur") for event in json.load(trace)["traceEvents"]}
in_table = {row.key: row.cpu_time_total for row in profile.key_averages()}
for microseconds in (in_trace, in_table):
    assert "aten::mm" in microseconds
    assert 1e5 <= microseconds["pause"] < 1e8, microseconds

assert torch.allclose(functorch.vmap(functorch.grad(torch.sin))(vector), vector.cos())
print("LAPACK, FFT, the profiler and functorch work")
