"""Receives SteamVR's poses from the Virtual Motion Tracker (VMT) driver, version 0.15 or later."""

import socket
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from pythonosc.osc_message_builder import build_msg

from edge.common.address import LOOPBACK, resolve_address
from edge.common.errors import UserError
from edge.inputs.headset import HeadsetPose
from edge.inputs.headset_udp import UdpPoseSource

DRIVER_PORT, _MANAGER_PORT = 39570, 39571
_REQUEST_INTERVAL_SECONDS = 2
_HEADSET = "HMD"
_NOT_CONTROLLERS = ("VMT_", "LHB-")  # serial numbers of virtual trackers, and of base stations


class VmtPoseSource(UdpPoseSource):
    """Poses are in SteamVR's raw space, whose origin is wherever the tracking system put it."""

    has_floor = False

    def __init__(self, address: str) -> None:
        address = address if ":" in address else f"{address}:{DRIVER_PORT}"
        family, self._driver = resolve_address(address, "VMT")
        self._subscribed: set[str] = set()
        self._request_time = -float("inf")
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            try:
                probe.connect(self._driver)  # sends nothing, but selects the interface
            except OSError as error:
                raise UserError(f"Cannot reach VMT at {address}: {error.strerror}.") from None
            interface = probe.getsockname()[0]
        if family != socket.AF_INET:
            raise UserError(f"VMT listens only on IPv4, which {address} is not.")
        super().__init__(f"{interface}:1", uses_free_port=True)
        self.description = "headset poses from VMT at {}:{}".format(*self._driver)
        self.advice = "Start SteamVR with VMT 0.15 or later, and let it through the firewall."

    def _create_handlers(self) -> dict[str, Callable[..., None]]:
        return {
            "/VMT/Out/SubscribedDevice": self._handle_pose,
            "/VMT/Out/Devices/List": self._handle_devices,
        }

    def _handle_pose(self, serial: str, *values: float) -> None:
        x, y, z, qx, qy, qz, qw = values  # right-handed
        pose = HeadsetPose.from_unity((x, y, -z), (-qx, -qy, qz, qw), monotonic())
        if serial == _HEADSET:
            self._add_pose(pose)
        else:
            self._hands.add_controller(serial, pose)

    def _handle_devices(self, devices: str) -> None:
        for index, _, serial in (line.partition(":") for line in devices.splitlines()):
            if index != "0" and not serial.startswith(_NOT_CONTROLLERS):
                self._subscribe(serial)

    def _request_poses(self) -> None:
        """The driver forgets its subscriptions when SteamVR restarts."""
        if monotonic() - self._request_time < _REQUEST_INTERVAL_SECONDS:
            return
        self._request_time = monotonic()
        if not self.get_newest_pose():
            self._subscribed.clear()
            self._send("/VMT/Set/Destination", *self.address)
            self._subscribe(_HEADSET)
        self._send("/VMT/Get/Devices/List")

    def _subscribe(self, serial: str) -> None:
        if serial not in self._subscribed:
            self._subscribed.add(serial)
            self._send("/VMT/Subscribe/Device", serial)

    def _send(self, address: str, *arguments: str | int) -> None:
        with suppress(OSError):  # it is repeated while no pose arrives
            self._socket.sendto(build_msg(address, list(arguments)).dgram, self._driver)

    def close(self) -> None:
        """Return the driver's replies to its own manager program."""
        self._stop_event.set()
        self._thread.join()
        for serial in sorted(self._subscribed):
            self._send("/VMT/Unsubscribe/Device", serial)
        self._send("/VMT/Set/Destination", LOOPBACK, _MANAGER_PORT)
        super().close()
