"""Pipelines a source's frames through the estimator.

The source reads on its own thread. A recording's next frame is preprocessed and submitted while the
engine computes the previous one. A camera's frame is taken only when the engine is idle, so that it
is the newest.
"""

from collections import deque
from collections.abc import Iterator

from edge.common.errors import UserError
from edge.imaging.frame import Frame
from edge.inputs.source import FrameSource
from edge.tracking.estimator import PendingFrame, PoseEstimator
from edge.tracking.pose import UNTRACKED_POSE, Pose


def stream_poses(
    source: FrameSource, estimator: PoseEstimator, frame_limit: int | None = None
) -> Iterator[tuple[Frame, Pose]]:
    """Yield each frame with its pose, in order. `frame_limit` counts frames with an image."""
    lookahead = int(source.is_sequence and not source.is_live and not source.is_paced)
    in_flight: deque[PendingFrame] = deque()

    def finish_oldest() -> tuple[Frame, Pose]:
        frame = (pending := in_flight.popleft()).frame
        try:
            return frame, estimator.get_pose(pending)
        except UserError as error:
            raise UserError(f"{frame.file_name}: {error}" if frame.file_name else error) from None

    frame_count = 0
    for frame in source:
        if frame.image is None:
            yield frame, UNTRACKED_POSE
            continue
        if not source.is_sequence:
            estimator.reset()
        in_flight.append(estimator.submit_frame(frame))
        if len(in_flight) > lookahead:
            yield finish_oldest()
        if (frame_count := frame_count + 1) == frame_limit:
            break
    while in_flight:
        yield finish_oldest()
