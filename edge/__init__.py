"""SegDepth Edge: one fisheye camera under a headset in, the wearer's 3D pose out."""

import importlib
from types import ModuleType

from edge.common.errors import UserError
from edge.geometry.skeleton import JOINTS
from edge.imaging.frame import PixelFormat
from edge.inputs.headset import HeadsetPose
from edge.outputs.drawing import ResultPainter
from edge.tracking.bones import BONE_NAMES
from edge.tracking.pose import Pose
from edge.tracking.result import Result
from edge.tracking.tracker import Tracker
from edge.tracking.world import WorldPose

__all__ = [
    "BONE_NAMES", "JOINTS", "HeadsetPose", "PixelFormat", "Pose", "Result", "ResultPainter",
    "Tracker", "UserError", "WorldPose",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    if name == "model":  # imported on first use, because it needs torch and tracking does not
        return importlib.import_module("edge.model")
    raise AttributeError(f"module 'edge' has no attribute {name!r}")
