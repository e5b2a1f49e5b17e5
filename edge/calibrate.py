"""python -m edge.calibrate"""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from edge.cli.command import run_subcommand
from edge.cli.options import File, OptionalFile, with_metavar
from edge.cli.source_options import SourceOptions, stop_on_signals
from edge.cli.terminal import print_status, show_live_text
from edge.common.errors import UserError
from edge.common.files import atomic_write, check_can_write
from edge.engine.directory import SHIPPED_ENGINE
from edge.geometry.calibration import Calibration, read_calibration, write_calibration
from edge.geometry.mount import EYE_OFFSET
from edge.imaging.preprocess import to_bgr
from edge.inputs.factory import open_headset
from edge.inputs.headset import FilePoseSource, HeadsetPose, HeadsetPoseSource
from edge.inputs.headset_udp import UdpPoseSource
from edge.inputs.source import FrameSource
from edge.inputs.vmt import VmtPoseSource
from edge.outputs.monitor import MOUNTING_ADVICE
from edge.tracking.camera_setup import CameraSetup, parse_calibration
from edge.tracking.stream import stream_poses
from edge.tracking.tracker import Tracker

if TYPE_CHECKING:
    from edge.camera_calibration.mount_collector import MountCollector, MountSolution

BoardSize = Annotated[str, with_metavar("COLUMNSxROWS")]
Crop = Annotated[str | None, with_metavar("REGION")]

_DEFAULT_FILE = Path("calibration.json")
_SEARCHES_PER_SECOND = 4
_STEPS = {  # by their start in seconds
    0.0: "Stand straight, keep your body still, and slowly look left and right.",
    5.0: "Now look up and down, and tilt your head towards each shoulder.",
    9.0: "Keep looking around.",
}
_LIVE_SECONDS, _MAX_RECORDED_SECONDS, _WAIT_SECONDS = 12, 30, 3
_EYE_HEIGHT_FRACTION = 0.935  # of an adult's stature


def write_board(
    board: BoardSize = "9x6", out: File = Path("board.svg"), overwrite: bool = False
) -> None:
    """Write a chessboard to print, or to show on a screen in a browser.

    Args:
        board: The counts of inner corners.
        out: The SVG file to write.
        overwrite: Replace that file if it exists.
    """
    from edge.camera_calibration.chessboard import Board, format_svg

    if out.suffix.lower() != ".svg":
        raise UserError(f"--out {out} must end in .svg.")
    check_can_write([out], overwrite)
    with atomic_write(out) as temporary:
        temporary.write_text(format_svg(Board.parse(board)))
    print_status(f"Wrote {out}. Open it in a browser, and print it or show it full screen.")


@dataclass
class LensCommand(SourceOptions):
    """Measure the lens, from a chessboard that is moved all over the image."""

    board: BoardSize = "9x6"
    """The chessboard's counts of inner corners."""
    crop: Crop = None
    """The part of the image to use, as for edge.run."""
    out: File = _DEFAULT_FILE
    """The calibration file. If it exists, the lens is added to it."""
    overwrite: bool = False
    """Replace a lens that the file already has."""

    def __call__(self) -> None:
        from edge.camera_calibration.board_collector import BoardCollector
        from edge.camera_calibration.chessboard import Board

        stored = _read_stored(self.out, "lens", self.overwrite)
        stated = parse_calibration(None, "auto", None, False, self.crop, None).with_defaults(stored)
        collector, setup = (
            BoardCollector(Board.parse(self.board)),
            CameraSetup.from_calibration(stated),
        )
        factor, due_time, crop = 1, 0.0, None
        with self.open_source(None, is_paced=False) as source, show_live_text() as show_text:
            print_status(f"Input: {source.description}")
            if source.is_live:
                print_status(
                    "Show the board all over the image, out to its rim. Ctrl-C finishes early."
                )
            stop_on_signals(source)
            for frame in source:
                if frame.image is None or (source.is_sequence and frame.time < due_time):
                    continue
                factor, due_time = frame.downscale_factor, frame.time + 1 / _SEARCHES_PER_SECOND
                bgr = to_bgr(frame.image, frame.pixel_format)
                x, y, width, height = crop = (
                    crop if crop and collector.views else setup.find_crop(bgr, factor)
                )
                collector.add_image(bgr[y : y + height, x : x + width])
                show_text(collector.format_coverage())
                if source.is_live and collector.is_complete:
                    break
        print_status(collector.format_coverage())
        solution = collector.solve(factor)
        write_calibration(self.out, replace(stated, lens=solution.lens, fov=None))
        print_status(
            f"Reprojection error: {solution.error:.2f} px RMS, over {solution.view_count} views "
            f"that reach {solution.covered_angle:.0f} degrees from the axis\n"
            f"Wrote the lens to {self.out}"
        )


@dataclass
class MountCommand(SourceOptions):
    """Measure the camera's pose on the headset and its latency, while the wearer looks around."""

    headset: Annotated[str | None, with_metavar("SOURCE")] = None
    """Where the headset's pose comes from, as for edge.run. A recording has its own."""
    lens: OptionalFile = None
    """A lens file. By default the lens in --out, or else it is estimated too."""
    crop: Crop = None
    """The part of the image to use, as for edge.run."""
    out: File = _DEFAULT_FILE
    """The calibration file. If it exists, the mount is added to it."""
    overwrite: bool = False
    """Replace a mount that the file already has."""

    def __call__(self) -> None:
        stored = _read_stored(self.out, "mount", self.overwrite)
        if self.lens and stored.lens and self.lens.resolve() != self.out.resolve():
            _read_stored(self.out, "lens", self.overwrite)
        with ExitStack() as stack:
            lens, crop = self.lens or stored.lens, self.crop or stored.crop
            tracker = stack.enter_context(
                Tracker(SHIPPED_ENGINE, lens, mirror=stored.mirror, crop=crop)
            )
            headset: HeadsetPoseSource | None = None
            if self.headset:
                headset = stack.enter_context(closing(open_headset(self.headset, has_floor=False)))
            is_paced = bool(headset and headset.is_live)
            source = stack.enter_context(self.open_source(tracker.camera_setup.lens_size, is_paced))
            if not (headset := headset or source.headset) or not source.is_sequence:
                raise UserError("Calibrating the mount needs a camera or a video, and --headset.")
            print_status(f"Input: {source.description}\nWorld: {headset.description}")
            collector, poses = _collect_frames(tracker, source, headset)
        print_status("Solving")
        has_floor = source.calibration.floor == 0 if headset is source.headset else True
        solution = collector.solve(poses, has_floor and not isinstance(headset, VmtPoseSource))
        write_calibration(self.out, solution.calibration)
        _print_mount(solution)
        print_status(f"Wrote the mount to {self.out}. Give it to edge.run as --calibration.")


def _read_stored(path: Path, part: str, overwrite: bool) -> Calibration:
    """Return what `path` holds, unless writing `part` would replace something."""
    if not path.exists():
        return Calibration()
    if getattr(stored := read_calibration(path), part) and not overwrite:
        raise UserError(
            f"{path} has a {part}. Name another file, or use --overwrite to replace it."
        )
    return stored


def _collect_frames(
    tracker: Tracker, source: FrameSource, headset: HeadsetPoseSource
) -> tuple["MountCollector", list[HeadsetPose]]:
    from edge.camera_calibration.mount_collector import MountCollector

    poses = headset.poses if isinstance(headset, FilePoseSource) else []
    if isinstance(headset, UdpPoseSource):
        headset.listener = poses.append
    collector, shown = MountCollector(tracker.start_source(source)), set[str]()
    for frame, pose in stream_poses(source, tracker.estimator):
        has_headset_pose, table = headset.get_pose(frame) is not None, tracker.estimator.table
        if has_headset_pose and table:
            time = frame.capture_time if headset.is_live else frame.time
            collector.add_frame(frame, pose, table, time)
        if collector.seconds > (_LIVE_SECONDS if source.is_live else _MAX_RECORDED_SECONDS):
            break
        if collector.seconds:
            message = [text for start, text in _STEPS.items() if start < collector.seconds][-1]
        elif frame.time > _WAIT_SECONDS:
            message = MOUNTING_ADVICE if has_headset_pose else f"No headset pose. {headset.advice}"
        else:
            message = "Put the headset on. Recording starts when it sees you."
        if source.is_live and message not in shown:
            shown.add(message)
            print_status(message, rings_bell=True)  # the wearer cannot see the terminal
    return collector, poses


def _print_mount(solution: "MountSolution") -> None:
    calibration = solution.calibration
    assert calibration.lens and calibration.mount and calibration.latency is not None
    left, up, forward = 100 * (calibration.mount.position - EYE_OFFSET)
    lines = [
        f"Position: {forward:.1f} cm in front of the eyes, {-up:.1f} below, {left:.1f} to the left",
        f"Direction: {calibration.mount.tilt:.1f} degrees towards the body, "
        f"{calibration.mount.lean:.1f} to the left, rotated by {calibration.rotation}"
        + (", and mirrored" if calibration.mirror else ""),
        f"Latency: {1000 * calibration.latency:.0f} ms behind the headset",
        f"Wearer: about {solution.eye_height / _EYE_HEIGHT_FRACTION:.2f} m tall, on a floor at "
        f"y = {calibration.floor:.2f} m",
        f"Lens: {calibration.lens.fov:.0f} degrees across the image circle",
        f"Residual: {solution.residual:.2f} degrees, with {solution.match_count} matches",
    ]
    print_status("\n".join(lines))


if __name__ == "__main__":
    run_subcommand(
        "Measure a camera's lens and its mount, and save both in one calibration file.",
        {"board": write_board, "lens": LensCommand, "mount": MountCommand},
        extra="calibrate",
    )
