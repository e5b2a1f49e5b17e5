"""python -m edge.run"""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated

from edge.cli.command import run_command
from edge.cli.options import (
    OptionalAddress,
    OptionalCount,
    OptionalDirectory,
    OptionalFile,
    with_metavar,
)
from edge.cli.output_files import check_output_files
from edge.cli.source_options import SourceOptions, stop_on_signals
from edge.cli.status import StatusSink
from edge.cli.terminal import print_status
from edge.common.errors import UserError
from edge.common.files import DEMO
from edge.engine.target import TargetName
from edge.inputs.headset_udp import UdpPoseSource
from edge.inputs.image_files import ImageFileSource
from edge.inputs.recording_layout import list_recording_files
from edge.inputs.source import FrameSource
from edge.inputs.vmt import VmtPoseSource
from edge.outputs.bvh import BvhSink
from edge.outputs.headset_rate import HeadsetRateSink
from edge.outputs.jsonl import JsonLinesSink
from edge.outputs.monitor import RunMonitor
from edge.outputs.osc import OscSink, Receiver
from edge.outputs.sink import AsyncSink, Sink
from edge.outputs.trackers import parse_trackers
from edge.outputs.vmc import VmcSink
from edge.outputs.vmt import VmtSink
from edge.outputs.vrm import read_vrm_offsets
from edge.tracking.tracker import Tracker


@dataclass
class RunCommand(SourceOptions):
    """Track the wearer of a headset. With no output named, JSON Lines go to standard output."""

    demo: bool = False
    """Track the bundled clip."""
    frames: OptionalCount = None
    """Stop after this many frames."""
    engine: OptionalDirectory = None
    """An engine directory. By default the last build here, or else the one in the package."""
    target: TargetName = "auto"
    """With auto, TensorRT where it works, and otherwise the CPU."""
    fusion: OptionalFile = None
    """A fusion model from edge.train. By default the one in the package."""
    calibration: OptionalFile = None
    """A file from edge.calibrate. The lens, rotation, crop and mount options take precedence."""
    lens: OptionalFile = None
    """A lens file from OpenCV, ROS, Kalibr, Basalt, OCamCalib, ORB-SLAM3, VINS or Gyroflow."""
    fov: Annotated[float | None, with_metavar("DEGREES")] = None
    """The angle across the image circle, if there is no --lens. By default 180."""
    rotate: Annotated[str, with_metavar("DEGREES")] = "auto"
    """Degrees clockwise that bring the face to the top, or auto to detect them."""
    mirror: bool = False
    """Undo a horizontal flip, for a camera that delivers a mirror image."""
    crop: Annotated[str | None, with_metavar("REGION")] = None
    """The part of the image to use: left, right, top, bottom, none, or X,Y,WIDTH,HEIGHT. By default
    the first half of a stereo image."""
    headset: Annotated[str | None, with_metavar("SOURCE")] = None
    """Where the headset's pose comes from: vrchat[:HOST], vmt[:HOST], [HOST:]PORT to listen on for
    VMC, or a file."""
    mount: Annotated[tuple[float, float, float] | None, with_metavar("FORWARD DOWN TILT")] = None
    """The camera's metres in front of and below the eyes, and its degrees of tilt to the body. By
    default 0.097 0.043 0."""
    jsonl: OptionalFile = None
    """Write a JSON line for each frame; - is standard output."""
    bvh: OptionalFile = None
    """Write BVH motion capture."""
    video: OptionalFile = None
    """Write the overlay beside a 3D skeleton, as an .mp4 file."""
    record: OptionalDirectory = None
    """Save the raw frames, headset poses and calibration, for --input to replay."""
    osc: OptionalAddress = None
    """Send trackers to VRChat (port 9000) or SlimeVR (port 9001)."""
    osc_receiver: Receiver = "auto"
    """Which program that is. With auto, SlimeVR on port 9001, and VRChat on any other."""
    vmt: OptionalAddress = None
    """Send trackers to SteamVR, through Virtual Motion Tracker (port 39570)."""
    vmc: OptionalAddress = None
    """Send bones and trackers to a VMC program (port 39539)."""
    vrm: OptionalFile = None
    """The avatar that the VMC program shows, so that its bones keep their own lengths."""
    trackers: Annotated[str, with_metavar("NAMES")] = "hip,feet"
    """Which trackers to send: all, or some of hip,feet,knees,chest,elbows."""
    preview: bool = False
    """Serve a live view to a browser."""
    preview_at: Annotated[str, with_metavar("HOST:PORT")] = "127.0.0.1:8765"
    """The preview's address. Anyone who can reach it sees the camera."""
    overwrite: bool = False
    """Replace output files that exist."""

    def __call__(self) -> None:
        self._check_options()
        self._apply_defaults()
        with ExitStack() as stack:
            tracker = stack.enter_context(self._create_tracker())
            headset = None
            if self.headset:
                headset = stack.enter_context(closing(tracker.open_headset(self.headset)))
            is_paced = self._has_sender or self.preview or bool(headset and headset.is_live)
            lens_size = tracker.camera_setup.lens_size
            source = stack.enter_context(self.open_source(lens_size, is_paced))
            monitor = RunMonitor(source, headset := headset or source.headset)
            self._check_outputs(source, tracker)
            _print_setup(tracker, monitor)

            sinks = [monitor, *self._open_senders(monitor, stack)]
            names = [self._open_preview(monitor, stack)] if self.preview else []
            results = tracker.stream_results(source, headset, frame_limit=self.frames)
            first = next(results)  # files are opened only once the input has proved usable
            sinks += (files := self._open_files(tracker, monitor, stack))
            monitor.outputs += files
            print_status(f"Output: {', '.join([sink.name for sink in monitor.outputs] + names)}")
            sinks.append(stack.enter_context(closing(StatusSink(monitor))))
            stop_on_signals(source)
            for result in chain([first], results):
                for sink in sinks:
                    sink.write(result)
        if headset and monitor.tracked_count and not monitor.world_count:
            cause = "no packet arrived" if headset.is_live else "its clock is not the video's"
            raise UserError(f"No frame had one of the {headset.description}: {cause}.")
        if self.bvh and not monitor.world_count:
            raise UserError(f"{self.bvh} has no frames, because nobody was found in the input.")

    def _check_options(self) -> None:
        if bool(self.camera) + bool(self.input) + self.demo != 1:
            raise UserError("Give one of --camera DEVICE, --input PATH or --demo.")
        for name, is_used, requirement in (
            ("trackers", self._has_sender, "--osc, --vmt or --vmc"),
            ("osc_receiver", self.osc, "--osc"),
            ("vrm", self.vmc, "--vmc"),
            ("preview_at", self.preview, "--preview"),
        ):
            if not is_used and getattr(self, name) != getattr(RunCommand, name):
                raise UserError(f"`{name}` has no effect without {requirement}.")

    def _apply_defaults(self) -> None:
        if self.demo:
            self.input = str(DEMO / "clip.mp4")
            self.lens = self.lens or (None if self.fov else DEMO / "lens.json")
            self.headset = self.headset or str(DEMO / "headset.jsonl")
        if self.vmt and self.camera and not self.headset:  # SteamVR does not align trackers itself
            self.headset = f"vmt:{self.vmt if ':' in self.vmt else ':' + self.vmt}"

    @property
    def _has_sender(self) -> bool:
        return bool(self.osc or self.vmc or self.vmt)

    def _create_tracker(self) -> Tracker:
        return Tracker(
            self.engine, self.lens, self.rotate, self.fov, self.target, self.mount, self.mirror,
            self.crop, self.calibration, self.fusion,
        )  # fmt: skip

    def _check_outputs(self, source: FrameSource, tracker: Tracker) -> None:
        if not source.is_sequence and (self.bvh or self.record or self._has_sender):
            raise UserError("Images are independent, so --bvh, --record and senders need --fps.")
        names = self.input, self.lens, self.headset, self.camera, self.calibration, self.fusion
        inputs = [*(Path(name) for name in names if name), *tracker.engine_directory.path.iterdir()]
        inputs += source.paths if isinstance(source, ImageFileSource) else []
        inputs += list_recording_files(Path(self.input)) if self.input else []
        check_output_files(self.jsonl, self.bvh, self.video, self.record, inputs, self.overwrite)

    def _open_senders(self, monitor: RunMonitor, stack: ExitStack) -> list[Sink]:
        """These sinks never block, so they run on the tracking thread."""
        trackers, senders = parse_trackers(self.trackers), list[Sink]()

        def add_sender(sink: Sink) -> None:
            senders.append(stack.enter_context(closing(sink)))

        if self.osc:
            add_sender(OscSink(self.osc, trackers, self.osc_receiver))
        if self.vmt:
            add_sender(VmtSink(self.vmt, trackers, isinstance(monitor.headset, VmtPoseSource)))
        if self.vmc:
            add_sender(
                VmcSink(self.vmc, trackers, read_vrm_offsets(self.vrm) if self.vrm else None)
            )
            if not self.vrm:
                print_status("VMC: bones have your proportions; --vrm gives them the avatar's")
        monitor.outputs += senders
        if senders and isinstance(monitor.headset, UdpPoseSource):
            return [stack.enter_context(closing(HeadsetRateSink(senders, monitor.headset)))]
        return senders

    def _open_preview(self, monitor: RunMonitor, stack: ExitStack) -> str:
        from edge.outputs.preview import PreviewServer

        return stack.enter_context(closing(PreviewServer(self.preview_at, monitor))).name

    def _open_files(self, tracker: Tracker, monitor: RunMonitor, stack: ExitStack) -> list[Sink]:
        source, sinks = monitor.source, list[Sink]()

        def add_sink(sink: Sink) -> None:
            sinks.append(stack.enter_context(closing(AsyncSink(sink, source.is_live))))

        has_other = self.bvh or self.video or self.record or self.preview or self._has_sender
        if self.jsonl or not has_other:
            add_sink(JsonLinesSink(self.jsonl or Path("-"), source.is_sequence))
        if self.bvh:
            add_sink(BvhSink(self.bvh, source.frame_rate))
        if self.video:
            from edge.outputs.video import VideoSink

            add_sink(VideoSink(self.video, source.frame_rate))
        if self.record:
            from edge.outputs.recording import RecordingSink

            calibration = tracker.get_calibration(not monitor.headset or monitor.headset.has_floor)
            add_sink(RecordingSink(self.record, calibration, source.frame_rate))
        return sinks


def _print_setup(tracker: Tracker, monitor: RunMonitor) -> None:
    print_status(f"Engine: {tracker.engine_directory.describe()}")
    print_status(f"Device: {tracker.engine.description}\nInput: {monitor.source.description}")
    if monitor.source.is_sequence:
        estimate = "up and the floor are estimated from the body; --headset makes them exact"
        print_status(f"World: {monitor.headset.description if monitor.headset else estimate}")


if __name__ == "__main__":
    run_command(RunCommand)
