"""The sides of the whole-model benchmarks. Each lives in a process of its own.

Every side maps a float32, channels-first input on the GPU to float32 outputs there, computing in 16
bits. Making one times nothing. Its `start` tunes and captures, and so needs a turn on the GPU.
"""

import contextlib
import fcntl
import statistics
import time

import catalog
import exports

SLOW_CALL_SECONDS = 0.02


@contextlib.contextmanager
def turn_on_gpu(lock_file):
    """Whatever chooses kernels by timing them needs the GPU to itself."""
    with open(lock_file) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class Tvm:
    def __init__(self, main, images):
        import tvm

        self._device, self._main = tvm.cuda(), main
        self._images = tvm.runtime.tensor(images, self._device)

    def start(self):
        self.call()
        self.wait()

    def call(self):
        return self._main(self._images)

    def wait(self):
        self._device.sync()

    def outputs(self, images):
        self._images.copyfrom(images)
        return [y.numpy() for y in self.call()]


class PyTorch:
    """One CUDA graph that reads its input in place, so that a call has no guard and no copy."""

    def __init__(self, network, images, compiled, dtype="float16"):
        import torch

        torch.backends.cudnn.benchmark = True
        self._images = torch.from_numpy(images).cuda()
        # It owns the weights that the graph reads.
        self._forward = in_16_bits(network.cuda(), dtype)
        if compiled:
            self._forward = compile_without_running(self._forward, self._images)

    def start(self):
        import torch

        self._graph = torch.cuda.CUDAGraph()
        with torch.no_grad():
            for _ in range(2):
                self._forward(self._images)
            with torch.cuda.graph(self._graph):
                self._outputs = self._forward(self._images)
        torch.cuda.empty_cache()
        self.call, self.wait = self._graph.replay, torch.cuda.synchronize
        self.wait()

    def outputs(self, images):
        self._images.copy_(self._images.new_tensor(images))
        self.call()
        return [y.cpu().numpy() for y in self._outputs]


class Called:
    """A function from torch.compile, called from Python. The plugin's compiles when it starts."""

    def __init__(self, network, images, side, dtype):
        import torch

        torch.backends.cudnn.benchmark = True
        self._images, self.wait = torch.from_numpy(images).cuda(), torch.cuda.synchronize
        forward = in_16_bits(network.cuda(), dtype)
        if side == "inductor":
            forward = compile_without_running(forward, self._images, freezing=False)
        else:
            options = {"freezing": side == "frozen"}
            forward = torch.compile(forward, backend="tvm_cudnn", options=options, fullgraph=True)
        self._forward = torch.no_grad()(forward)

    def start(self):
        self.call()
        self.wait()

    def call(self):
        return self._forward(self._images)

    def outputs(self, images):
        self._images.copy_(self._images.new_tensor(images))
        return [y.cpu().numpy() for y in self.call()]


def in_16_bits(network, dtype):
    """A function from a float32 input to a list of float32 outputs, with channels last inside."""
    import torch
    from torch.utils._pytree import tree_leaves

    dtype = getattr(torch, dtype)
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}

    def converted(x):
        return x.to(dtype, memory_format=formats.get(x.ndim, torch.preserve_format))

    # Module.to takes one format, and a network may have filters of two ranks.
    for parameter in network.to(dtype).parameters():
        parameter.data = converted(parameter.data)
    return lambda x: [y.float() for y in tree_leaves(network(converted(x)))]


def compile_without_running(forward, x, freezing=True, mode=None):
    """torch.compile with Inductor. It leaves the first call, in which Inductor and cuDNN tune."""
    import torch
    from torch._inductor import config
    from torch._inductor.compile_fx import compile_fx

    class Compiled(Exception):
        pass

    def inductor(graph, inputs):
        if ready:
            raise RuntimeError("PyTorch compiles the network again")
        compiled = compile_fx(graph, inputs)

        def call(*arguments):
            if not ready:
                raise Compiled
            return compiled(*arguments)

        return call

    ready = False
    config.freezing = freezing
    forward = torch.compile(forward, backend=inductor, fullgraph=True, dynamic=False)
    with (mode or torch.no_grad)(), contextlib.suppress(Compiled):
        forward(x)
    ready = True
    return forward


def prepare(side, name, folder, lock_file):
    global current
    model = catalog.MODELS[name]
    images = catalog.images(model.shapes[0], seed=0)
    if side in ("plugin", "tvm"):
        import tvm

        file = exports.WITH_PLUGIN if side == "plugin" else exports.WITHOUT_PLUGIN
        current = Tvm(exports.load(folder / name / file, tvm.cuda()), images)
    else:
        import weights

        network = weights.rebuild(model.network, folder / name / "statistics.npz")
        current = PyTorch(network, images, compiled=side == "compile")
    with turn_on_gpu(lock_file):
        current.start()


def measure(name):
    """The median milliseconds of a call, and the logits of an input that the side has not seen."""
    logits = current.outputs(catalog.images(catalog.MODELS[name].shapes[0], seed=1))
    return milliseconds(current, round_seconds=0.05), logits


def milliseconds(side, round_seconds):
    """The median over rounds of back-to-back calls."""

    def seconds_each(calls):
        side.wait()
        start = time.perf_counter()
        for _ in range(calls):
            side.call()
        side.wait()
        return (time.perf_counter() - start) / calls

    estimate = seconds_each(2)
    calls = max(1, round(round_seconds / estimate))
    rounds = 3 if estimate > SLOW_CALL_SECONDS else 9
    return 1e3 * statistics.median(seconds_each(calls) for _ in range(rounds))
