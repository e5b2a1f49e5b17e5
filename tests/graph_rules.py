"""What TensorRT needs of a Q/DQ graph, in order to build it and to fuse it."""

from collections import defaultdict

import onnx
from onnx.numpy_helper import to_array

WEIGHTED = ("Conv", "Gemm")


def check_graph(path):
    """Return the number of layers in INT8."""
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    graph = model.graph
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 19)]
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    producers = {name: node for node in graph.node for name in node.output}
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)

    def get_producer_type(name):
        return producers[name].op_type if name in producers else None

    (view,) = graph.input
    assert view.type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert [node.op_type for node in consumers[view.name]] == ["Cast"]
    assert {port.name for port in graph.output} <= {"points", "confidence", "presence"}
    assert {port.type.tensor_type.elem_type for port in graph.output} == {onnx.TensorProto.FLOAT}
    assert not {"BatchNormalization", "Dropout", "ConvTranspose", "Gather"} & {
        node.op_type for node in graph.node
    }

    int8_layer_count = 0
    for node in graph.node:
        if node.op_type.endswith("uantizeLinear"):
            scale, zero = constants[node.input[1]], constants[node.input[2]]
            assert scale.dtype == "float32" and (scale > 0).all()
            assert zero.dtype == "int8" and not zero.any()
            source = producers[node.input[0]] if node.op_type == "DequantizeLinear" else node
            assert source.input[0] in constants or scale.ndim == 0
        if node.op_type == "QuantizeLinear":
            assert get_producer_type(node.input[0]) not in ("Softmax", "MatMul")
            assert len(consumers[node.input[0]]) == 1, "a tensor is written in INT8 and in float"
        if node.op_type == "Concat":
            assert (
                len(
                    {
                        producers[n].input[1]
                        for n in node.input
                        if get_producer_type(n) == "DequantizeLinear"
                    }
                )
                < 2
            )
        if node.op_type not in WEIGHTED or get_producer_type(node.input[1]) != "DequantizeLinear":
            continue
        int8_layer_count += 1
        dequantize = producers[node.input[1]]
        quantize = producers[dequantize.input[0]]
        assert quantize.op_type == "QuantizeLinear" and quantize.input[1:] == dequantize.input[1:]
        kernel, scale = constants[quantize.input[0]], constants[quantize.input[1]]
        levels = kernel.reshape(len(scale), -1) / scale[:, None]
        assert get_producer_type(node.input[0]) == "DequantizeLinear"
        assert kernel.dtype == "float32" and scale.shape == kernel.shape[:1]
        assert abs(levels).max() < 127.01 and abs(levels - levels.round()).max() < 0.01
        assert [a.i for n in (quantize, dequantize) for a in n.attribute if a.name == "axis"] == [
            0,
            0,
        ]
        assert all(constants[bias].dtype == "float32" for bias in node.input[2:])
        for add in consumers[node.output[0]]:
            if add.op_type == "Add" and node.op_type == "Conv" and add.input[0] == node.output[0]:
                assert get_producer_type(add.input[1]) == "DequantizeLinear", (
                    "the skip input needs Q/DQ"
                )
    for add in graph.node:
        if add.op_type == "Add":
            assert get_producer_type(add.input[0]) != "DequantizeLinear", (
                "Q/DQ between a conv and its add"
            )
    return int8_layer_count
