"""What goes wrong when the library's files are batched, or linked in another order."""

import torch

for name in torch._C._dispatch_get_all_op_names():
    torch._C._dispatch_check_invariants(name)

nested = torch.nested.nested_tensor([torch.ones(2, 4), torch.ones(3, 4)])
assert (
    torch.nn.functional.linear(nested, torch.ones(5, 4)).unbind()[1].equal(torch.full((3, 5), 4.0))
)

overloads = [schema.overload_name for schema in torch._C._jit_get_schemas_for_operator("aten::add")]
assert overloads.index("Tensor") < overloads.index("int")
assert torch.ops.aten.max(torch.tensor([-1.0, 2]), torch.tensor(0.0)).tolist() == [0, 2]
assert torch.ops.aten.var(torch.ones(2, 3), False).shape == ()

forked = torch.jit.trace(lambda x: torch.jit.wait(torch.jit.fork(torch.neg, x)), torch.ones(1))
assert forked(torch.ones(1)).item() == -1
print("the operators are registered as upstream's are")
