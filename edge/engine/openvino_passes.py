"""Graph passes that adapt Q/DQ nodes, which are placed for TensorRT, to OpenVINO."""

from typing import Any

import numpy as np

_SIGN_PRESERVING = ("FakeQuantize", "Convert", "MaxPool", "Interpolate", "DepthToSpace", "Slice")


def optimize_quantization(model: Any, ops: Any) -> None:
    """Modify `model` in place. `ops` is an OpenVINO operation set."""
    remove_pool_requantization(model)
    _use_unsigned_activations(model, ops)
    _quantize_after_concat(model, ops)


def remove_pool_requantization(model: Any) -> None:
    """Remove the Q/DQ that TensorRT needs after a max pool, whose values are already quantized.

    OpenVINO would convert them to float and back.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Multiply" and (quantizer := _find_quantizer(node)):
            pool = _get_source(quantizer)
            if pool.get_type_name() == "MaxPool" and _find_quantizer(_get_source(pool)):
                node.output(0).replace(pool.output(0))


def _use_unsigned_activations(model: Any, ops: Any) -> None:
    """Store non-negative INT8 tensors as the same integers in uint8.

    Otherwise OpenVINO adds 128 to them, and on x86 without VNNI the 16-bit sums of two products
    saturate, which causes several times the drift of quantization itself.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() == "FakeQuantize" and _has_non_negative_input(node):
            maximum = float(node.input_value(2).get_node().get_data().item())
            limits = np.array([0, maximum * 255 / 127, 0, 255], np.float32)
            levels = ops.fake_quantize(ops.clamp(node.input_value(0), 0, maximum), *limits, 256)
            (to_int8,) = node.output(0).get_target_inputs()
            to_int8.get_node().output(0).replace(ops.convert(levels, "u8").output(0))


def _quantize_after_concat(model: Any, ops: Any) -> None:
    """Insert a no-op Maximum between a concat and its quantizer.

    Otherwise OpenVINO quantizes each input to its own type, and runs the next layer in float.
    """
    for node in model.get_ordered_ops():
        if node.get_type_name() == "FakeQuantize" and _get_source(node).get_type_name() == "Concat":
            clamped = ops.maximum(node.input_value(0), node.input_value(1))
            node.input(0).replace_source_output(clamped.output(0))


def _get_source(node: Any) -> Any:
    return node.input_value(0).get_node()


def _has_non_negative_input(node: Any) -> bool:
    source = _get_source(node)
    type_name = source.get_type_name()
    is_dequantization = type_name in ("Subtract", "Multiply") and _find_quantizer(source)
    if type_name in _SIGN_PRESERVING or is_dequantization:
        return _has_non_negative_input(source)
    return type_name in ("Relu", "Clamp")


def _find_quantizer(node: Any) -> Any:
    """Return the quantizer whose dequantization `node` is part of, if there is one."""
    while node.get_type_name() in ("Multiply", "Subtract", "Convert"):
        node = _get_source(node)
    return node if node.get_type_name() == "FakeQuantize" else None
