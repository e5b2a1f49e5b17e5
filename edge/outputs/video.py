"""H.264 video, which browsers play and which PyPI's OpenCV cannot write."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from edge.common.arrays import Array
from edge.outputs.drawing import HEIGHT, WIDTH, ResultPainter
from edge.outputs.record_writer import RecordWriter
from edge.outputs.sink import Sink
from edge.tracking.result import Result

_TIME_BASE = Fraction(1, 90_000)
# One-second fragments, each in a single write, so the file is valid wherever it ends.
_MUXER_OPTIONS = {"movflags": "frag_keyframe+empty_moov+default_base_moof", "flush_packets": "1"}
_MAX_FRAGMENT_BYTES = 1 << 24


class VideoEncoder:
    def __init__(
        self,
        path: Path,
        size: tuple[int, int],
        frame_rate: float,
        quality: int = 23,
        preset: str = "ultrafast",
    ) -> None:
        self._file: Any = RecordWriter(path)
        self._muxer = av.open(
            self._file, "w", "mp4", _MUXER_OPTIONS, buffer_size=_MAX_FRAGMENT_BYTES
        )
        # B-frames would put the first frame later than time zero.
        settings = {
            "preset": preset,
            "crf": str(quality),
            "g": str(round(frame_rate) or 1),
            "bf": "0",
        }
        nominal_rate = Fraction(frame_rate).limit_denominator(1001)
        self._stream = self._muxer.add_stream("libx264", nominal_rate, settings)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.time_base = _TIME_BASE
        self._pts = -90

    def write_frame(self, image: Array, seconds: float) -> None:
        frame = av.VideoFrame.from_ndarray(image, "bgr24")
        frame.pts = self._pts = max(round(seconds / _TIME_BASE), self._pts + 90)
        frame.time_base = _TIME_BASE
        self._muxer.mux(self._stream.encode(frame))

    def close(self) -> None:
        with closing(self._file), self._muxer:
            self._muxer.mux(self._stream.encode())


class VideoSink(Sink):
    needs_image = True

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.name, self._painter = str(path), ResultPainter()
        self._encoder = VideoEncoder(path, (WIDTH, HEIGHT), frame_rate)

    def write(self, result: Result) -> None:
        self._encoder.write_frame(self._painter.draw(result), result.frame.time)

    def close(self) -> None:
        self._encoder.close()
