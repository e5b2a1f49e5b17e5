"""Receives the poses of the headset and of the hands from VMC or VRChat over UDP."""

import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from pythonosc.osc_message import OscMessage

from edge.common.address import resolve_address
from edge.common.errors import UserError
from edge.imaging.frame import Frame
from edge.inputs.hands import HandTracker
from edge.inputs.headset import (
    STALE_SECONDS,
    HeadsetPose,
    HeadsetPoseSource,
    find_convention_error,
    interpolate_pose,
)

logger = logging.getLogger(__name__)

VRCHAT_ADDRESS = "/tracking/vrsystem/{}/pose"
VRCHAT_DEVICES = "head", "leftwrist", "rightwrist"


class UdpPoseSource(HeadsetPoseSource):
    """Each pose is timestamped on arrival."""

    is_live = True

    def __init__(self, address: str, uses_free_port: bool = False) -> None:
        family, (host, port, *scope) = resolve_address(address, "headset")
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        try:
            self._socket.bind((host, 0 if uses_free_port else port, *scope))
        except OSError as error:
            self._socket.close()
            raise UserError(
                f"`headset` cannot listen on {host if uses_free_port else address}: "
                f"{error.strerror}. Give an address of this machine, and a free port."
            ) from None
        self._socket.settimeout(0.2)
        self.address = self._socket.getsockname()[:2]
        self.description = "headset poses from UDP {}:{}".format(*self.address)
        self.advice = "Make the VR program send VMC to {}:{}.".format(*self.address)
        self.listener: Callable[[HeadsetPose], None] | None = None  # called for each new pose
        self.malformed_count, self._is_warning_shown = 0, False
        self._poses: deque[HeadsetPose] = deque(maxlen=256)
        self._hands = HandTracker()
        self._handlers = self._create_handlers()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._receive_packets, name="headset", daemon=True)
        self._thread.start()

    def get_pose(self, frame: Frame, latency: float = 0.0) -> HeadsetPose | None:
        return interpolate_pose(self._poses.copy(), frame.capture_time - latency)

    def get_newest_pose(self) -> HeadsetPose | None:
        """Return None if it is stale."""
        pose = self._poses[-1] if self._poses else None
        return pose if pose and monotonic() - pose.time < STALE_SECONDS else None

    def _create_handlers(self) -> dict[str, Callable[..., None]]:
        """Return a function of a message's arguments for each OSC address."""

        def parse_pose(*values: Any) -> HeadsetPose:
            return HeadsetPose.from_unity(values[:3], values[3:], monotonic())

        head, left, right = map(VRCHAT_ADDRESS.format, VRCHAT_DEVICES)
        return {
            "/VMC/Ext/Hmd/Pos": lambda _, *values: self._add_pose(parse_pose(*values)),
            "/VMC/Ext/Con/Pos": lambda name, *v: self._hands.add_controller(name, parse_pose(*v)),
            head: lambda *values: self._add_pose(parse_pose(*values)),
            left: lambda *values: self._hands.add_wrist(0, parse_pose(*values)),
            right: lambda *values: self._hands.add_wrist(1, parse_pose(*values)),
        }

    def _request_poses(self) -> None:
        """Called several times a second, for a sender that must be asked."""

    def _receive_packets(self) -> None:
        while not self._stop_event.is_set():
            try:
                self._request_poses()
                for message in _split_messages(self._socket.recv(65536)):
                    if handler := self._handlers.get(message.partition(b"\0")[0].decode()):
                        handler(*OscMessage(message).params)
            except TimeoutError:
                continue
            except Exception:  # python-osc raises many types for bytes that are not OSC
                self.malformed_count += 1

    def _add_pose(self, pose: HeadsetPose) -> None:
        """Wait for one plausible pose, since a headset may start on the floor or upside down."""
        error = None if self._poses or not self.has_floor else find_convention_error([pose])
        if not error:
            self._poses.append(pose := pose._replace(wrists=self._hands.get_wrists(pose)))
            if listener := self.listener:
                listener(pose)
        elif not self._is_warning_shown:
            self._is_warning_shown, self.advice = True, f"Poses are ignored while {error}."
            logger.warning(f"Ignoring headset poses while {error}.")

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()
        self._socket.close()
        if self.malformed_count:
            logger.warning(f"Ignored {self.malformed_count} malformed headset packets.")


def _split_messages(packet: bytes) -> Iterator[bytes]:
    """python-osc's own bundle parser never terminates on a negative length."""
    if packet.startswith(b"/"):
        yield packet
        return
    if not packet.startswith(b"#bundle\0"):
        raise ValueError
    end = 16
    while end < len(packet):
        start, end = end + 4, end + 4 + int.from_bytes(packet[end : end + 4], "big")
        if end > len(packet):
            raise ValueError
        yield from _split_messages(packet[start:end])
