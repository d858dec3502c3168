"""torch.compile writes C++, and builds it against the headers and libraries of this copy."""

from pathlib import Path

import torch
from torch._inductor.cpu_vec_isa import pick_vec_isa

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.LayerNorm(8))
data = torch.randn(4, 8)
with torch.no_grad():
    torch.testing.assert_close(torch.compile(model, fullgraph=True)(data), model(data))
# If its trial of the vector instructions fails, it says nothing and writes scalar code.
assert pick_vec_isa() or " avx2 " not in Path("/proc/cpuinfo").read_text()
if torch.backends.cpu.get_cpu_capability() == "SVE512":
    assert pick_vec_isa().bit_width() == 512
print("the compiled model agrees")
