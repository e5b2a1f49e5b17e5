"""JSON Lines: one frame a line."""

import json
from pathlib import Path

from edge.common.arrays import Array
from edge.geometry.skeleton import JOINTS
from edge.outputs.record_writer import RecordWriter
from edge.outputs.sink import Sink
from edge.tracking.result import Result
from edge.tracking.world import WorldPose


def _create_joint_template(value: str) -> str:
    return "{" + ",".join(f'"{name}":{value}' for name in JOINTS) + "}"


# One % for a whole object is five times as fast as json.dumps on rounded lists.
_POINT = "[%.4f,%.4f,%.4f]"
_JOINTS, _PIXELS, _CONFIDENCE = (
    _create_joint_template(_POINT),
    _create_joint_template("[%.1f,%.1f]"),
    _create_joint_template("%.3f"),
)


def _fill_template(template: str, values: Array | None) -> str:
    return "null" if values is None else template % tuple(values.ravel().tolist())


def _format_world(world: WorldPose) -> str:
    neck, joints = _fill_template(_POINT, world.neck), _fill_template(_JOINTS, world.joints)
    left, right, estimated = map(json.dumps, (*world.foot_contacts, world.estimated))
    return (
        f'{{"estimated":{estimated},"neck":{neck},"joints":{joints},'
        f'"foot_contacts":[{left},{right}]}}'
    )


def format_line(result: Result, is_sequence: bool = True) -> str:
    pose, file_name = result.pose, result.frame.file_name
    # An independent image has nothing to be smoothed with, so it has no world pose.
    world = _format_world(result.world) if result.world and is_sequence else "null"
    relative = ',"relative_to":"Neck"' if pose.joints is not None and pose.neck is None else ""
    return (
        f'{{"frame":{result.frame_index},"time":{result.time:.4f},"source":{json.dumps(file_name)},'
        f'"tracked":{json.dumps(pose.tracked)},'
        f'"neck":{_fill_template(_POINT, pose.neck)}{relative},'
        f'"joints":{_fill_template(_JOINTS, pose.joints)},'
        f'"pixels":{_fill_template(_PIXELS, pose.pixels)},'
        f'"confidence":{_fill_template(_CONFIDENCE, pose.confidence)},"world":{world}}}\n'
    )


class JsonLinesSink(Sink):
    def __init__(self, path: Path, is_sequence: bool = True) -> None:
        self._is_sequence = is_sequence
        self.name = "standard output" if str(path) == "-" else str(path)
        self._file = RecordWriter(path)

    def write(self, result: Result) -> None:
        self._file.write(format_line(result, self._is_sequence).encode())

    def close(self) -> None:
        self._file.close()
