"""Runs the fusion model, which combines the image network's points with headset poses and history.

The model is an ONNX graph of one time step. edge/model/fusion.py defines it.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.common.files import ASSETS
from edge.engine.cpu import import_openvino
from edge.geometry.skeleton import POINTS

SHIPPED_FUSION = ASSETS / "fusion.onnx"
FORMAT = "segdepth-edge fusion 1"
FIRST_INTERVAL = 1e4  # seconds; an interval this long leaves nothing of the previous state

# The graph's input and output are each one vector, because every tensor costs time to exchange.
# The head's frame has its origin between the eyes, with x to the left, y up and z forward.
OBSERVATION_SHAPES = {
    "points": (len(POINTS), 3),  # in the head's frame
    "confidence": (len(POINTS),),  # 0 if the image network gives none
    "camera": (2, 3),  # its position and optical axis, in the head's frame
    "eyes": (3,),  # in the world, above the floor if that is known
    "head_axes": (3, 3),  # rows of x, y and z, in the world
    "wrists": (2, 3),  # in the world
    "has_wrists": (2,),
    "has_headset": (1,),
    "has_floor": (1,),
    "interval": (1,),  # seconds since the previous step
}
ESTIMATE_SHAPES = {"points": (len(POINTS), 3), "contacts": (2,), "head_axes": (3, 3)}


class Estimate(NamedTuple):
    points: Array
    contacts: Array  # logits
    head_axes: Array  # estimated from the body if there is no headset pose


def _split_vector(vector: Array, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes.items(), np.split(vector, ends[:-1]), strict=True)
    return {name: part.reshape(shape) for (name, shape), part in parts}


class FusionModel:
    def __init__(self, path: Path = SHIPPED_FUSION) -> None:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Train a fusion model with edge.train.")
        core = import_openvino().Core()
        try:
            graph = core.read_model(path.read_bytes())
            is_supported = graph.get_rt_info(["framework", "format"]).astype(str) == FORMAT
        except RuntimeError:
            is_supported = False
        if not is_supported:
            raise UserError(f"{path} is not a fusion model in this release's format.")
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        self.compiled = core.compile_model(graph, "CPU", settings | {"ENABLE_CPU_PINNING": False})


class FusionState:
    """One wearer's history. Fill `observation`, and then call `step`."""

    def __init__(self, model: FusionModel) -> None:
        self._request = request = model.compiled.create_infer_request()
        observation, self._state, estimate, self._next_state = (
            request.get_tensor(name).data.reshape(-1)
            for name in ("observation", "state", "estimate", "next_state")
        )
        observation[:] = self._state[:] = 0
        self.observation = _split_vector(observation, OBSERVATION_SHAPES)
        self._estimate = Estimate(**_split_vector(estimate, ESTIMATE_SHAPES))

    def step(self, interval: float) -> Estimate:
        """The next step reuses the returned arrays."""
        self.observation["interval"][0] = interval
        if interval == FIRST_INTERVAL:
            self._state[:] = 0
        self._request.infer(share_outputs=True)
        self._state[:] = self._next_state
        return self._estimate
