"""Vector kernels must agree with plain ones, at sizes that are no multiple of a vector."""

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

# oneDNN writes another kernel for each of these.
layers = (
    torch.nn.Conv2d(3, 64, 7, stride=2, padding=3),
    torch.nn.Conv2d(32, 32, 3, padding=1),
    torch.nn.Conv2d(48, 80, 1, stride=2),
    torch.nn.Conv2d(32, 32, 3, stride=2, padding=1, groups=32),
    torch.nn.Conv2d(24, 24, (1, 3), groups=24).to(memory_format=torch.channels_last),
)
for layer in layers:
    image = torch.randn(2, layer.in_channels, 8, 8, requires_grad=True)
    results = []
    for uses_onednn in (True, False):
        with torch.backends.mkldnn.flags(enabled=uses_onednn):
            result = layer(image)
            results.append((result, *torch.autograd.grad(result, (image, layer.weight), result)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)

# Its kernel reads a stored mask of floats as integers.
image = torch.zeros(1, 1, 6, 6, requires_grad=True)
point = torch.tensor([[[[0.1, 0.2]]]])
torch.nn.functional.grid_sample(image, point, "bicubic", "border", True).sum().backward()
torch.testing.assert_close(image.grad.sum(), torch.tensor(1.0))

weights = torch.ones(70, dtype=torch.bfloat16, requires_grad=True)
weights.grad = torch.ones_like(weights)
optimizer = torch.optim.SGD([weights], lr=0.25, momentum=0.5, fused=True)
for expected in (0.75, 0.375):
    optimizer.step()
    assert (weights == expected).all(), weights

if torch.backends.quantized.engine == "onednn":  # With an odd number of weights.
    quantized = torch.ops.quantized
    image = torch.quantize_per_tensor(torch.ones(1, 9, 3, 3), 1.0, 0, torch.quint8)
    weights = torch.quantize_per_tensor(torch.ones(5, 9, 3, 3), 1.0, 0, torch.qint8)
    packed = quantized.conv2d_prepack(weights, None, [1, 1], [0, 0], [1, 1], 1)
    assert (quantized.conv2d(image, packed, 1.0, 0).int_repr() == 81).all()
print("ATen uses", torch.backends.cpu.get_cpu_capability())
