"""ATen's vector kernels must agree with NumPy, at sizes that are no multiple of a vector."""

import numpy as np
import torch

torch.manual_seed(0)
for size in (1, 15, 16, 17, 63, 250):
    data = torch.randn(3, size)
    exact = data.double().numpy()
    centred = exact - exact.mean(-1, keepdims=True)
    pairs = (
        (data + data, exact + exact),
        (data.tanh(), np.tanh(exact)),
        (data.sum(-1), exact.sum(-1)),
        (data.amax(-1), exact.max(-1)),
        (data.softmax(-1), np.exp(exact) / np.exp(exact).sum(-1, keepdims=True)),
        (torch.layer_norm(data, [size]), centred / np.sqrt(exact.var(-1, keepdims=True) + 1e-5)),
    )
    for ours, expected in pairs:
        np.testing.assert_allclose(ours.numpy(), expected, rtol=1e-4, atol=1e-4)
print("ATen uses", torch.backends.cpu.get_cpu_capability())
