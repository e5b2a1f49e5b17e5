"""Writes a traced image network, or the fusion network, as ONNX."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, fx, nn

from edge.common.files import atomic_write
from edge.model.fusion import FusionNetwork, FusionStep
from edge.model.network import Tensors
from edge.tracking.fusion import FORMAT, OBSERVATION_SHAPES

OPSET = 19  # the first with Q/DQ for half, and within what TensorRT 10.3 parses


@contextmanager
def silence_exporter() -> Iterator[None]:
    """PyTorch's exporter warns of torchvision's absence and of its own deprecations."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        yield


def export_onnx(traced: fx.GraphModule, view: Tensor, path: Path) -> None:
    outputs: Any = traced.graph.output_node().args[0]
    ir.save(_convert_to_onnx(traced, {"view": view}, list(outputs)), path)


def export_fusion(network: FusionNetwork, training_data: str, path: Path) -> None:
    step = FusionStep(network).eval()
    observation = torch.ones(sum(map(math.prod, OBSERVATION_SHAPES.values())))
    inputs = {"observation": observation, "state": step(observation, None)[1].detach()}
    model = _convert_to_onnx(step, inputs, ["estimate", "next_state"])
    model.metadata_props.update(format=FORMAT, training_data=training_data)
    with atomic_write(path) as temporary:
        ir.save(model, temporary)


def _convert_to_onnx(module: nn.Module, inputs: Tensors, output_names: list[str]) -> ir.Model:
    with silence_exporter():
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    # Metadata holds stack traces, and with them the paths of the machine that built it.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.ir_version = 9
    return program.model
