"""From a network to a typed ONNX graph, and the proof that it still gives the same poses."""
