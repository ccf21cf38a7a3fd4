"""Imports a model into Relax, as a user would. Usage: python import_model.py MODEL FOLDER

Needs PyTorch, timm, ONNX and TVM's compiler, but not the plugin.
"""

import sys
from pathlib import Path

import catalog
import numpy as np
import torch
import tvm
import weights

CALIBRATION_BATCH = 8
CALIBRATION_SEED = 100


def through_torch_export(network, example, symbolic):
    from tvm.relax.frontend.torch import from_exported_program

    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(network, (example,), dynamic_shapes=[free] if symbolic else None)
    return from_exported_program(program, unwrap_unit_return_tuple=True)


def through_onnx(network, example):
    from tvm.relax.frontend.onnx import from_onnx

    return from_onnx(torch.onnx.export(network, (example,), verbose=False).model_proto)


def main(name, folder):
    model = catalog.MODELS[name]
    shape = model.shapes[0]
    network = weights.seeded(model.network)
    samples = catalog.images((CALIBRATION_BATCH, *shape[1:]), CALIBRATION_SEED)
    np.savez(folder / "statistics.npz", **weights.calibrate(network, samples))
    if model.frontend == "onnx":
        mod = through_onnx(network, torch.zeros(shape))
    else:
        mod = through_torch_export(network, torch.zeros(shape), len(model.shapes) > 1)
    (folder / "module.json").write_text(tvm.ir.save_json(mod))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
