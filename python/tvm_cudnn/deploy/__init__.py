"""Runs compiled models on a host that has TVM's runtime, with or without its compiler."""

from tvm_cudnn.deploy.model import Model
from tvm_cudnn.deploy.runtime import load, prepare_cuda

__all__ = ["Model", "load", "prepare_cuda"]
