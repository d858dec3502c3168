"""A convolution and its gradient through oneDNN must match PyTorch's plain kernels."""

import torch

assert torch.backends.mkldnn.is_available()
torch.manual_seed(0)
images = torch.randn(4, 8, 16, 16)
weights = torch.randn(16, 8, 3, 3, requires_grad=True)


def convolve(use_onednn):
    with torch.backends.mkldnn.flags(enabled=use_onednn):
        result = torch.nn.functional.conv2d(images, weights)
        return result, *torch.autograd.grad(result.square().mean(), weights)


for fast, plain in zip(convolve(True), convolve(False)):  # noqa: B905 (Python 3.9 has no strict)
    assert torch.allclose(fast, plain, atol=1e-3), (fast - plain).abs().max()
assert torch.from_numpy(images.numpy()).equal(images)
