"""Turns hand controllers and wrist poses, as they arrive, into the positions of the two wrists."""

from pyglm import glm

from edge.geometry.rotations import Vector, X
from edge.inputs.headset import STALE_SECONDS, HeadsetPose, Wrists, locate_wrist

_MAX_DEVICES = 16
_MAX_REACH = 1.25  # metres from the headset; a device further away is not in a hand
_SIDE_MEMORY = 0.002  # for each headset pose, so that crossing the arms does not swap the hands


class HandTracker:
    """A controller's name rarely says which hand holds it, so its usual side of the head does."""

    def __init__(self) -> None:
        self._wrists: dict[int, HeadsetPose] = {}
        self._controllers: dict[str, HeadsetPose] = {}
        self._leftward: dict[str, float] = {}

    def add_wrist(self, side: int, pose: HeadsetPose) -> None:
        self._wrists[side] = pose

    def add_controller(self, name: str, pose: HeadsetPose) -> None:
        if name in self._controllers or len(self._controllers) < _MAX_DEVICES:
            self._controllers[str(name)] = pose

    def get_wrists(self, head: HeadsetPose) -> Wrists:
        def is_in_hand(pose: HeadsetPose) -> bool:
            is_near = glm.distance(pose.position, head.position) < _MAX_REACH
            return is_near and head.time - pose.time < STALE_SECONDS

        offsets = {}
        for name, pose in self._controllers.items():
            if is_in_hand(pose):
                offset = glm.dot(pose.position - head.position, head.rotation * X)
                mean = self._leftward.get(name, offset)
                self._leftward[name] = mean + (offset - mean) * _SIDE_MEMORY
                stated = ("left" in name.lower()) - ("right" in name.lower())
                offsets[name] = 9 * stated or self._leftward[name]
        ordered = sorted(offsets, key=offsets.__getitem__, reverse=True)
        wrists: list[Vector | None] = [None, None]
        for side, sign in enumerate((1, -1)):
            if (pose := self._wrists.get(side)) and is_in_hand(pose):  # type: ignore[assignment]
                wrists[side] = pose.position
            elif ordered and (len(ordered) > 1 or sign * offsets[ordered[0]] > 0):
                wrists[side] = locate_wrist(self._controllers[ordered[-side]], side)
        return wrists[0], wrists[1]
