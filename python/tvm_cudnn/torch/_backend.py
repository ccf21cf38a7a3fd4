"""The backend of `torch.compile(model, backend="tvm_cudnn")`."""

import functools
import logging
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx

from tvm_cudnn.torch import _graph, _switch

try:
    from tvm_cudnn.torch._program import Program
except ImportError as error:
    raise ImportError(f"the backend needs TVM's compiler, tvm-cudnn[tvm]: {error}") from error

_log = logging.getLogger("tvm_cudnn")
_MOST_PROGRAMS = 8
_MOST_SIZES = 4096


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    options = dict(options or {})
    freezing = options.pop("freezing", False)
    if mode is not None or options or not isinstance(freezing, bool):
        given = f"mode={mode!r}" if mode else repr(options or {"freezing": freezing})
        raise ValueError(
            f'the tvm_cudnn backend takes only options={{"freezing": True or False}}, not {given}'
        )
    if reason := _graph.obstacle(module):
        _hand_over(reason)
        inductor = torch._dynamo.lookup_backend("inductor")
        return inductor(module, example_inputs)  # type: ignore[no-any-return]
    return _Compiled(_graph.Graph(module, freezing))


def _hand_over(reason: str) -> None:
    # Its backward pass runs later, outside any block.
    _switch.enable()
    _log.warning("tvm_cudnn: a graph goes to Inductor, with the plugin enabled, since %s", reason)


@dataclass
class _Programs:
    """Those for one set of frozen weights. A later one is traced for what no earlier one takes."""

    versions: list[int]
    traced: list[tuple[tuple[Any, ...], Program]] = field(default_factory=list)
    chosen: dict[tuple[Any, ...], Program] = field(default_factory=dict)


class _Compiled:
    """It compiles at the first call, since a graph cannot be exported while Dynamo traces."""

    def __init__(self, graph: _graph.Graph) -> None:
        self._graph = graph
        # Dynamo gives modules of one class the same graph.
        self._by_weights: dict[tuple[int, ...], _Programs] = {}
        self._inductor: Callable[..., Any] | None = None
        self._compiling = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        graph = self._graph
        if self._inductor is not None:
            return self._inductor(*arguments)
        if graph.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            self._say_captured()
            return graph.module(*arguments)
        tensors = [_graph.stored(arguments[place], order) for place, order in graph.inputs.items()]
        programs = self._programs([arguments[place] for place in graph.frozen])
        numbers = tuple(repr(_number(arguments[place])) for place in graph.numbers)
        key = (numbers, *(arguments[place].shape[axis] for place, axis in graph.symbolic))
        if (program := programs.chosen.get(key)) is not None:
            results = program(tensors)
        else:
            with self._compiling:
                found = self._first_call(programs, key, arguments, tensors)
            if isinstance(found, str):
                _hand_over(found)
                self._inductor = torch.compile(graph.module, backend="inductor")
                return self._inductor(*arguments)
            results = found
        return tuple(map(_graph.restored, results, graph.outputs))

    def _programs(self, weights: list[Tensor]) -> _Programs:
        key = tuple(map(id, weights))
        try:
            versions = [weight._version for weight in weights]
        except RuntimeError:  # Asking each one first would double the time.
            versions = [0 if weight.is_inference() else weight._version for weight in weights]
        programs = self._by_weights.get(key)
        if programs is None:
            for weight in weights:
                weakref.finalize(weight, self._by_weights.pop, key, None)
        if programs is None or programs.versions != versions:
            programs = self._by_weights[key] = _Programs(versions)
        return programs

    def _first_call(
        self,
        programs: _Programs,
        key: tuple[Any, ...],
        arguments: Sequence[Any],
        tensors: list[Tensor],
    ) -> list[Tensor] | str:
        """The results, or why there can be none."""

        def run(program: Program) -> list[Tensor]:
            program.prepare(tensors)
            results = program(tensors)
            if len(programs.chosen) == _MOST_SIZES:
                programs.chosen.clear()
            programs.chosen[key] = program
            return results

        for numbers, program in programs.traced:
            if numbers == key[0]:
                try:
                    return run(program)
                except (RuntimeError, ValueError):
                    # It was traced for other sizes. Any other cause arises again below.
                    continue
        if len(programs.traced) == _MOST_PROGRAMS:
            return f"its numbers or sizes call for more than {_MOST_PROGRAMS} compilations"
        if not tensors or any(x.numel() == 0 for x in tensors):
            return "it has no input, or an empty one"
        try:
            program = Program(self._graph.exported(arguments), self._graph.device)
        except Exception as error:  # PyTorch's and TVM's exceptions share no other class.
            return str(error).strip().partition("\n")[0] or type(error).__name__
        programs.traced.append((key[0], program))
        return run(program)

    @staticmethod
    @functools.cache
    def _say_captured() -> None:
        # A replay would use memory that TVM's pool has handed out again.
        _log.warning("tvm_cudnn: while a CUDA graph is captured, PyTorch's own operators run")


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value
