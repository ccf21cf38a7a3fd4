"""Makes a function's first call choose all its plans together, and not one by one."""

import tvm

from tvm_cudnn.relax.ir import compat
from tvm_cudnn.relax.ir.blocks import functions_of
from tvm_cudnn.relax.offload.calls import calls_in


def ChoosePlansFirst() -> tvm.transform.Pass:
    """Run it before the schedules, which rewrite some calls. Symbolic layers are left out."""

    def insert(mod: tvm.IRModule, _context: tvm.transform.PassContext) -> tvm.IRModule:
        calls = [call for call in calls_in(mod) if not call.symbols()]
        result = mod.clone()
        for name, function in functions_of(mod):
            own = (call.problem(int) for call in calls if call.function == name.name_hint)
            problems = list(dict.fromkeys(own))
            tensor = next(filter(compat.has_shape, function.params), None)
            if len(problems) > 1 and tensor is not None:
                arguments = tvm.ir.StringImm("\n".join(problems)), tensor
                result[name] = compat.calling_first(function, "tvm_cudnn.choose_plans", *arguments)
        return result

    return tvm.transform.module_pass(insert, opt_level=0, name="tvm_cudnn.ChoosePlansFirst")
