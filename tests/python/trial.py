"""One call with its tensors in place, which can be judged under any plan."""

import random
import zlib

import numpy as np
import properties
import tvm_ffi
from views import Arena, Memory, changed_outside

from tvm_cudnn import Problem, reports
from tvm_cudnn.bench.case import Case


def last_report(device):
    on_cpu = device == "cpu"
    return [report for report in reports() if (report.environment.device == "CPU") == on_cpu][-1]


def _place(case, call, arena, rng):
    forms = dict(word.split(":") for word in call.forms.split())
    channels = case.rank + 1 if case.channels_last else 1

    def place(name, shape):
        dtype = case.operands[name].dtype
        return arena.place(shape, dtype, forms.get(name, "dense"), rng, channels)

    views = {name: place(name, operand.shape) for name, operand in case.operands.items()}
    first, output = case.inputs[0], case.output
    if call.sharing == "interleaved":
        shape = list(views[output].shape)
        counts = views[first].shape[channels], shape[channels]
        shape[channels] = sum(counts)
        # Of the forms that one buffer can have, only these two are sure to leave channel slices.
        form = "other_layout" if forms.get(output) == "other_layout" else "dense"
        both = arena.place(shape, views[output].dtype, form, rng, channels)
        views[first] = both.slice(channels, 0, counts[0])
        views[output] = both.slice(channels, *counts)
    elif call.sharing:
        views["residual"] = views[output if call.sharing == "in_place" else first]
    return views


class Trial:
    def __init__(self, call, device):
        self.case = case = Case(Problem.parse(call.line))
        self.rng = random.Random(zlib.crc32(str(call).encode()))
        arena = Arena()
        views = _place(case, call, arena, self.rng)
        self._output = views[case.output]
        self._memory = Memory(arena.image(), device)
        self._tensors = [self._memory.tensor(view) for view in views.values()]
        self._checks = []
        for kind in properties.PROPERTIES:
            wanted = kind(case, device == "cuda")
            if not wanted.applies():
                continue
            image, values = arena.image(), np.random.default_rng(self.rng.getrandbits(32))
            for name in reversed(case.inputs):  # So an input wins over a residual that is it.
                views[name].of(image)[...] = wanted.values(name, views[name].shape, values)
            # Reading back gives the values after rounding, broadcasting and sharing.
            inputs = {name: views[name].of(image).astype(np.float64) for name in case.inputs}
            self._checks.append((wanted, image, properties.expected(case, inputs)))

    def run(self, image=None):
        function = tvm_ffi.get_global_func(f"tvm_cudnn.conv.{self.case.pass_name}")
        image = self._checks[0][1] if image is None else image
        return self._memory.run(image, function, self.case.spec, *self._tensors)

    def violations(self, transform=False):
        """What is wrong with the plan in force. `transform` says that it is Winograd or FFT."""
        found = []
        for wanted, image, want in self._checks:
            after = self.run(image)
            got = self._output.of(after).astype(np.float64)
            assert got.shape == want.shape
            wrong = np.argwhere(~wanted.holds(got, want, transform)) if got.size else []
            if len(wrong):
                at = tuple(wrong[0].tolist())
                found.append(
                    f"{type(wanted).__name__}: {len(wrong)} of {got.size} are wrong, "
                    f"{list(at)} is {got[at]:.9g} for {want[at]:.9g}"
                )
            if changed_outside(self._output, image, after):
                found.append(f"{type(wanted).__name__}: it wrote outside its output")
        return found
