"""The part of ONNX Runtime's inner package that programs import: its exceptions."""

from rondel.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
