"""The files of a recording directory, which edge.run and the renderer both write."""

from pathlib import Path

from edge.imaging.frame import PixelFormat

CALIBRATION_FILE = "calibration.json"
HEADSET_FILE = "headset.jsonl"
RENDERED_VIDEO_FILE = "clip.mp4"
LOSSLESS_VIDEO_FILE, FRAME_INDEX_FILE = "clip.avi", "frames.jsonl"
TRUTH_FILE = "truth.npz"
RECORDED_FILES = CALIBRATION_FILE, HEADSET_FILE, LOSSLESS_VIDEO_FILE, FRAME_INDEX_FILE
# FFmpeg's name for each format, and for the planar one that stores the same samples
FFMPEG_FORMATS = {
    PixelFormat.BGR: ("bgr24", "gbrp"),
    PixelFormat.GREY: ("gray", "gray"),
    PixelFormat.YUYV: ("yuyv422", "yuv422p"),
    PixelFormat.NV12: ("nv12", "yuv420p"),
}


def list_recording_files(directory: Path) -> list[Path]:
    return [directory / name for name in (*RECORDED_FILES, RENDERED_VIDEO_FILE, TRUTH_FILE)]


def is_recording(path: Path) -> bool:
    has_video = (path / RENDERED_VIDEO_FILE).is_file() or (path / LOSSLESS_VIDEO_FILE).is_file()
    return has_video and (path / CALIBRATION_FILE).is_file()
