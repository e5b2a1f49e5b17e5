"""A simulated camera, long recordings and camera frames, made from the bundled data."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from time import monotonic

import cv2
import numpy as np

from edge.common.arrays import Array
from edge.common.files import DEMO
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.geometry.remap import OUTSIDE
from edge.imaging.frame import Frame
from edge.inputs.factory import open_recording
from edge.inputs.source import FrameSource


def read_demo_images(count: int = 60) -> list[Array]:
    with open_recording(str(DEMO / "clip.mp4")) as video:
        return [frame.image for frame in itertools.islice(video, count) if frame.image is not None]


def create_xr_egopose_frames(views: Array, view: Lens) -> list[Array]:
    """Remap views back to xR-EgoPose's 1280×800, to stand for decoded camera frames."""
    lens = replace(XR_EGOPOSE, fov=180)
    coordinates = view.project(lens.unproject(lens.get_pixel_grid())).astype(np.float32)
    coordinates[~lens.is_in_circle(lens.get_pixel_grid())] = OUTSIDE
    return [cv2.remap(image, coordinates, None, cv2.INTER_LINEAR) for image in views]


class SimulatedCamera(FrameSource):
    is_live = True

    def __init__(self, images: list[Array], frame_rate: float) -> None:
        super().__init__("a simulated camera")
        self._images, self.frame_rate = images, frame_rate

    def read_frames(self) -> Iterator[Frame]:
        for index, image in enumerate(itertools.cycle(self._images)):
            if self.stop_event.wait(self.start_time + index / self.frame_rate - monotonic()):
                return
            yield Frame(image, index=index, time=index / self.frame_rate)


def write_long_video(path: Path, frame_count: int) -> None:
    """Repeat the demo by copying its packets."""
    import av

    with av.open(DEMO / "clip.mp4") as demo, av.open(path, "w") as output:
        stream = output.add_stream_from_template(demo.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in demo.demux() if packet.size]
        for index, (data, is_keyframe) in zip(range(frame_count), itertools.cycle(packets)):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = (
                stream,
                Fraction(1, 30),
                is_keyframe,
            )
            packet.pts = packet.dts = index
            output.mux(packet)
