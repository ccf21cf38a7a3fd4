"""What a result must satisfy. Each property draws its own inputs, and judges the output."""

import math

import numpy as np
import reference

_EXACT_STEPS = {"scale", "bias", "residual", "relu", "relu6", "leaky_relu"}
# Errors of one element, where sums are near 1. On a GPU, float32 inputs may be rounded to TF32.
_INPUT_ERRORS = {"float64": 1e-11, "float32": 8e-3, "float16": 2e-4, "bfloat16": 2e-4}
_OUTPUT_ERRORS = {"float64": 0, "float32": 1e-5, "float16": 6e-3, "bfloat16": 5e-2}
_FLOAT16_LIMIT = 65000


def expected(case, inputs):
    """The result in float64, before it is rounded to the output's type."""
    first, second = (inputs[name] for name in case.inputs[:2])
    options = (case.stride, case.padding, case.dilation, case.problem.groups, case.channels_last)
    flipped = tuple(axis + 2 - case.channels_last for axis in range(case.rank) if case.flip)
    shape = case.operands[case.output].shape
    if case.pass_name == "backward_filter":
        return np.flip(reference.conv_backward_filter(first, second, shape, *options), flipped)
    if case.pass_name == "forward":
        value = reference.conv(first, np.flip(second, flipped), *options)
    else:
        value = reference.conv_backward_data(first, np.flip(second, flipped), shape, *options)
    for name, number in case.steps:
        if name == "scale":
            value = value * (inputs[name] if number is None else number)
        elif name == "prelu":
            value = np.where(value < 0, value * inputs["slope"], value)
        elif name in inputs:
            value = value + inputs[name]
        else:
            value = reference.ACTIVATIONS[name if number is None else f"{name}({number})"](value)
    return value


def _rounded(value, dtype):
    if dtype.startswith("int"):
        return np.rint(value).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return value.astype(dtype).astype(np.float64)


def _sparse(rng, shape, case, terms):
    """A mask that leaves a sum about this many terms."""
    return rng.random(shape) * case.sum_length < terms


class RandomData:
    """Every element is within a tolerance fit for the types."""

    def __init__(self, case, on_gpu):
        self.case, self.on_gpu = case, on_gpu
        self.dtype, self.out_dtype = case.problem.dtype, case.problem.out_dtype
        self.steps = {name for name, _ in case.steps}
        self.sums_in_half = "accumulate=float16" in case.spec

    def applies(self):
        return self.dtype != "int8"

    def values(self, name, shape, rng):
        if name == "scale":
            return rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape)
        terms = max(self.case.sum_length, 1) if name == self.case.inputs[1] else 1
        return rng.normal(size=shape) / math.sqrt(terms)

    def tolerance(self, transform):
        exact_inputs = self.dtype == "float32" and not self.on_gpu
        error = _OUTPUT_ERRORS[self.out_dtype] + (0 if exact_inputs else _INPUT_ERRORS[self.dtype])
        if transform:  # It may keep transformed inputs in their own type.
            error = 10 * max(error, _OUTPUT_ERRORS[self.dtype])
        return error + 3e-2 * self.sums_in_half

    def holds(self, got, want, transform):
        return np.abs(got - want) <= self.tolerance(transform) * (1 + np.abs(want))


class NanPropagates(RandomData):
    """An output whose sum reads a NaN is NaN. Any other is NaN or right."""

    def values(self, name, shape, rng):
        values = super().values(name, shape, rng)
        # The reference would multiply a NaN of the other input by padding, which a plan need not.
        carrier = "y" if self.case.pass_name == "backward_data" else "x"
        if name in (carrier, "residual") and values.size:
            values.flat[rng.integers(values.size, size=2)] = np.nan
        return values

    def holds(self, got, want, transform):
        return np.isnan(got) | super().holds(got, want, transform)


class SmallIntegersAreExact(RandomData):
    """Except on Winograd and FFT engines."""

    def applies(self):
        return super().applies() and self.steps <= _EXACT_STEPS

    def values(self, name, shape, rng):
        values = rng.integers(-2, 3, shape)
        if name != self.case.inputs[1]:
            return values
        # Every partial sum must be an integer that the narrowest type holds.
        narrow = "bfloat16" in (self.dtype, self.out_dtype)
        return values * _sparse(rng, shape, self.case, 40 if narrow else 1000)

    def holds(self, got, want, transform):
        if transform:
            return np.abs(got - want) <= self.tolerance(transform) * (1 + np.abs(want).max())
        return got == _rounded(want, self.out_dtype)


class LargeHalvesDoNotOverflow(RandomData):
    """Each product is beyond float16. A result that fits is right all the same."""

    def applies(self):
        return self.dtype == "float16" and not self.sums_in_half

    def values(self, name, shape, rng):
        signs = rng.choice([-1, 1], shape)
        if name == self.case.inputs[0]:
            return signs * rng.choice([256, 264, 272], shape)
        if name == self.case.inputs[1]:
            return signs * 256 * _sparse(rng, shape, self.case, 4)
        return signs * (0.25 if name in ("scale", "slope") else 49152)

    def holds(self, got, want, transform):
        fits = np.abs(want) < (_FLOAT16_LIMIT if self.out_dtype == "float16" else np.inf)
        return ~fits | (np.abs(got - want) <= self.tolerance(transform) * (2**16 + np.abs(want)))


class Int8IsExactAndSaturates(RandomData):
    """Scales are powers of two, so that ties are common and must round to even."""

    def applies(self):
        return self.dtype == "int8"

    def values(self, name, shape, rng):
        if name == "scale":
            typical_sum = 74**2 * math.sqrt(self.case.sum_length)
            return 2.0 ** (rng.integers(-2, 2, shape) + round(math.log2(128 / typical_sum)))
        if name not in self.case.inputs[:2]:
            return rng.integers(-20, 21, shape)
        in_range = self.out_dtype == "int32" or "scale" in self.case.inputs
        return rng.integers(-128, 128, shape) if in_range else rng.integers(-6, 7, shape)

    def holds(self, got, want, transform):
        return np.abs(got - _rounded(want, self.out_dtype)) <= (not self.steps <= _EXACT_STEPS)


class Int32IsExactBeyondFloat32(Int8IsExactAndSaturates):
    """Sums of more than 1200 such products are above 2^24."""

    def applies(self):
        return self.out_dtype == "int32" and self.steps <= {"relu"}

    def values(self, name, shape, rng):
        return rng.integers(120, 128, shape)


PROPERTIES = (
    RandomData,
    NanPropagates,
    SmallIntegersAreExact,
    LargeHalvesDoNotOverflow,
    Int8IsExactAndSaturates,
    Int32IsExactBeyondFloat32,
)
