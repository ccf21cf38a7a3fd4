"""How a variable's name carries its layer's: a PyTorch module's path or an ONNX node's name.

TVM copies variables' names into generated code and adds suffixes to them. So a layer is spelled as
a C identifier with a marked end: `stem.conv_1` is `at_stem_convX5f1X_`.
"""

import re

from tvm import relax

from tvm_cudnn.relax.ir import compat

_NAME = re.compile(r"at_((?:[A-WYZa-z0-9_]|X[0-9a-f]{2})+)X_")


def variable_name(layer: str) -> str:
    """The name for the variables that `layer` computes."""
    data = layer.encode(errors="backslashreplace")
    escaped = re.sub(rb"[^A-WYZa-z0-9.]", lambda match: b"X%02x" % match[0][0], data)
    return f"at_{escaped.decode().replace('.', '_')}X_"


def layer_in(name: str) -> str | None:
    """The layer in a name that `variable_name` gave, whatever suffix it has gained."""
    if (match := _NAME.match(name)) is None:
        return None
    escaped = match[1].replace("_", ".").encode()
    data = re.sub(rb"X(..)", lambda digits: bytes([int(digits[1], 16)]), escaped)
    return data.decode(errors="replace")


def layer_of(var: relax.Var) -> str:
    """The variable's layer, or else its own name. It may hold any character."""
    name = compat.name_of(var)
    return layer_in(name) or name
