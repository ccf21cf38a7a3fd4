"""A chain of convolutions as a Python function."""

import functools
from typing import Any

import tvm_ffi

from tvm_cudnn import _arrays, _core, _libraries

_Output = tuple[tuple[int, ...], str]


@functools.lru_cache(maxsize=1024)
def _describe(chain: _core.Problem | str) -> tuple[str, list[str], list[_Output]]:
    """Its text, the names of what it reads, and the shape and type of each output."""
    chain = _core.Chain.parse(chain) if isinstance(chain, str) else chain
    operands = _core.call_operands(chain)
    names = [f"member {member + 1}'s {role}" for member, role, out, *_ in operands if not out]
    return str(chain), names, [(shape, dtype) for *_, out, dtype, shape in operands if out]


@functools.cache
def _packed() -> Any:
    return tvm_ffi.get_global_func("tvm_cudnn.chain.forward")


def conv_chain(chain: _core.Problem | str, x: Any, *operands: Any, out: Any = None) -> Any:
    """Runs a chain. It gives an array of x's library, or a tuple if the chain has several outputs.

    `operands` are, for each member in turn, its filter and the tensors that its prologue and its
    epilogue read. `out` is the array to write to, or a tuple of them.
    """
    if not isinstance(chain, _core.Problem | str):
        raise TypeError(f"chain must be a Chain or its text, not {type(chain).__name__}")
    text, names, outputs = _describe(chain)
    if len(operands) + 1 != len(names):
        raise TypeError(f"the chain reads {', '.join(names)}, but got {len(operands) + 1} arrays")
    library = _libraries.library_of(type(x))
    if out is None:
        if len(given := _arrays.shape_of("x", x)) != len(outputs[0][0]):
            raise ValueError(f"x has {len(given)} axes, but the chain needs {len(outputs[0][0])}")
        results = tuple(library.empty_like(x, *output) for output in outputs)
    else:
        results = tuple(out) if isinstance(out, tuple | list) else (out,)
    if len(results) != len(outputs):
        raise TypeError(f"the chain has {len(outputs)} outputs, but out has {len(results)}")
    every_name = (*names, *["out"] * len(results))
    _libraries.export_and_call(library, _packed(), every_name, text, (x, *operands, *results))
    return results if len(results) > 1 else results[0]
