"""What relaxed arithmetic and vectorised kernels get wrong first."""

import math

import torch

nan, inf = math.nan, math.inf


def many(*values):
    """Long enough to fill several vectors, and to leave a tail for the scalar loop."""
    return torch.tensor(values).repeat(37)


assert many(nan, inf, 1).isnan().equal(many(True, False, False))
assert many(nan, -inf, 1).isinf().equal(many(False, True, False))
assert many(1, nan).max().isnan() and many(nan).relu().isnan().all()
assert many(-inf, -1e30, -90, 0, 90, 1e30, inf).tanh().equal(many(-1, -1, -1, 0, 1, 1, 1.0))
assert many(-1e30, 0, 1e30).sigmoid().equal(many(0, 0.5, 1))
for level in (-1e30, -1e4, 1e4, 1e30):  # A running maximum that starts at zero fails the first two.
    assert torch.allclose(many(level).softmax(0), many(1 / 37))
assert torch.allclose(many(-inf, -1e30, 0).softmax(0), many(0, 0, 1 / 37))
assert many(1e6, -1e6, 1 + 2**-10).half().float().equal(many(inf, -inf, 1 + 2**-10))
for function in ("tanh", "expm1", "erf", "log1p", "sin", "sinh", "atan"):
    # SLEEF carries a value as a sum of two, and relaxed arithmetic cancels the smaller one.
    for tiny in (1e-8, 4e-8, -1e-4, 1e-20):
        right = many(getattr(math, function)(tiny))
        assert torch.allclose(getattr(many(tiny), function)(), right, 1e-5, 0), (function, tiny)
assert many(0, inf, 4).sqrt().equal(many(0, inf, 2)) and many(-1.0).sqrt().isnan().all()
assert torch.allclose(many(1.0, 1, 21) / many(0, inf, 7), many(inf, 0, 3))
assert many(-inf, 0, inf).exp().equal(many(0, 1, inf)) and many(nan).exp().isnan().all()
assert many(-inf, inf).erf().equal(many(-1, 1.0)) and many(-inf, inf).expm1().equal(many(-1, inf))
if torch.backends.mkldnn.is_available():
    assert torch.allclose(many(-1e30, 1e30).to_mkldnn().tanh().to_dense(), many(-1, 1.0))
    assert torch.allclose(many(-1e4).to_mkldnn().softmax(0).to_dense(), many(1 / 37))
print("the extremes are right")
