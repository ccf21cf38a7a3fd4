"""Convolutions and activations in NumPy float64, which share no code with the plugin."""

import itertools
import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda v: np.maximum(v, 0),
    "relu6": lambda v: np.clip(v, 0, 6),
    "leaky_relu(0.25)": lambda v: np.where(v < 0, 0.25 * v, v),
    "sigmoid": lambda v: (1 + np.tanh(v / 2)) / 2,
    "tanh": np.tanh,
    "silu": lambda v: v * (1 + np.tanh(v / 2)) / 2,
    "gelu": lambda v: v * (1 + np.vectorize(math.erf, [float])(v / math.sqrt(2))) / 2,
    "gelu_tanh": lambda v: v * (1 + np.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v**3))) / 2,
    "hardswish": lambda v: v * np.clip(v / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda v: np.clip(v / 6 + 0.5, 0, 1),
    "elu(0.5)": lambda v: np.maximum(v, 0) + 0.5 * np.expm1(np.minimum(v, 0)),
    "mish": lambda v: v * np.tanh(np.maximum(v, 0) + np.log1p(np.exp(-np.abs(v)))),
}


def _per_axis(value, rank):
    return [value] * rank if isinstance(value, int) else list(value)


class _Geometry:
    """Where each tap of a channels-first convolution reads the padded x."""

    def __init__(self, x_shape, w_shape, stride, padding, dilation):
        rank = len(x_shape) - 2
        self.pads = [_per_axis(pad, 2) for pad in _per_axis(padding, rank)]
        self.stride, self.dilation = _per_axis(stride, rank), _per_axis(dilation, rank)
        self.filter = w_shape[2:]
        self.size = [
            (x_shape[2 + i] + sum(self.pads[i]) - (self.filter[i] - 1) * self.dilation[i] - 1)
            // self.stride[i]
            + 1
            for i in range(rank)
        ]

    def pad(self, x):
        # What a negative trailing pad would crop, no window reads.
        return np.pad(x, [(0, 0), (0, 0), *((a, max(b, 0)) for a, b in self.pads)])

    def taps(self):
        for tap in itertools.product(*map(range, self.filter)):
            axes = zip(tap, self.dilation, self.size, self.stride, strict=True)
            window = (slice(t * d, t * d + (s - 1) * step + 1, step) for t, d, s, step in axes)
            yield (..., *tap), (..., *window)


def _channels_first(channels_last, *arrays):
    return [np.moveaxis(np.asarray(a, np.float64), -1 if channels_last else 1, 1) for a in arrays]


def _by_group(image, groups):
    n, channels, *size = image.shape
    return image.reshape(n, groups, channels // groups, math.prod(size))


def conv(x, w, stride=1, padding=0, dilation=1, groups=1, channels_last=False):
    x, w = _channels_first(channels_last, x, w)
    geometry = _Geometry(x.shape, w.shape, stride, padding, dilation)
    x, y = geometry.pad(x), np.zeros((len(x), len(w), *geometry.size))
    for tap, window in geometry.taps():
        weights = w[tap].reshape(groups, -1, w.shape[1])
        y += (weights @ _by_group(x[window], groups)).reshape(y.shape)
    return np.moveaxis(y, 1, -1) if channels_last else y


def conv_backward_data(
    dy, w, input_shape, stride=1, padding=0, dilation=1, groups=1, channels_last=False
):
    dy, w, dx = _channels_first(channels_last, dy, w, np.zeros(input_shape))
    geometry = _Geometry(dx.shape, w.shape, stride, padding, dilation)
    assert list(dy.shape[2:]) == geometry.size
    padded = geometry.pad(dx)
    for tap, window in geometry.taps():
        weights = w[tap].reshape(groups, -1, w.shape[1]).swapaxes(1, 2)
        padded[window] += (weights @ _by_group(dy, groups)).reshape(padded[window].shape)
    inside = (slice(a, a + size) for (a, _), size in zip(geometry.pads, dx.shape[2:], strict=True))
    dx = padded[(..., *inside)]
    return np.moveaxis(dx, 1, -1) if channels_last else dx


def conv_backward_filter(
    dy, x, filter_shape, stride=1, padding=0, dilation=1, groups=1, channels_last=False
):
    dy, x, dw = _channels_first(channels_last, dy, x, np.zeros(filter_shape))
    geometry = _Geometry(x.shape, dw.shape, stride, padding, dilation)
    assert list(dy.shape[2:]) == geometry.size
    x = geometry.pad(x)
    for tap, window in geometry.taps():
        products = _by_group(dy, groups) @ _by_group(x[window], groups).swapaxes(2, 3)
        dw[tap] = products.sum(0).reshape(dw.shape[:2])
    return np.moveaxis(dw, 1, -1) if channels_last else dw


def relative_error(got, want):
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / (np.linalg.norm(want) or 1)


def log_softmax(x, axis):
    x = np.asarray(x, np.float64)
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    with np.errstate(divide="ignore"):  # For an empty axis.
        return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
