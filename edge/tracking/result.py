"""Everything that is known about one frame."""

from dataclasses import dataclass

from edge.imaging.frame import Frame
from edge.inputs.headset import HeadsetPose
from edge.tracking.pose import Pose
from edge.tracking.world import WorldPose


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    pose: Pose
    world: WorldPose | None  # None with nobody in view, or while the headset's pose is stale
    headset_pose: HeadsetPose | None = None  # at the moment of capture

    @property
    def frame_index(self) -> int:
        return self.frame.index

    @property
    def time(self) -> float:
        """Seconds from the start of the source."""
        return self.frame.time
