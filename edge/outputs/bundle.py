"""Sends OSC bundles of fixed layout, so that only their floats are written each frame."""

import logging
import socket
from collections.abc import Sequence
from time import monotonic

import numpy as np
from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg

from edge.common.address import resolve_address
from edge.outputs.sink import Sink

logger = logging.getLogger(__name__)

Message = tuple[str, Sequence[str | int], int]  # address, fixed arguments, then how many floats

MAX_DATAGRAM_BYTES = 1472  # what one Ethernet frame carries, so that no datagram is fragmented
_ERROR_SECONDS = 2  # a refusal is reported only for some of the packets that caused it


class BundleSink(Sink):
    def __init__(self, address: str, label: str, messages: Sequence[Message]) -> None:
        family, self._address = resolve_address(address, label)
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self.name, self._is_connected = f"{label} to {address}", False
        self._error, self._error_time = "", -float("inf")

        bundles, sizes, float_indices = list[OscBundleBuilder](), list[int](), list[int]()
        for path, constants, float_count in messages:
            message = build_msg(path, [*constants, *[0.0] * float_count])
            if not bundles or sizes[-1] + 4 + message.size > MAX_DATAGRAM_BYTES:
                bundles.append(OscBundleBuilder(IMMEDIATELY))
                sizes.append(16)
            bundles[-1].add_content(message)
            sizes[-1] += 4 + message.size  # its length, then the message
            float_indices += range(sum(sizes) // 4 - float_count, sum(sizes) // 4)
        packed = bytearray().join(bundle.build().dgram for bundle in bundles)
        self._words, self._float_indices = np.frombuffer(packed, ">f4"), np.array(float_indices)
        self._datagrams = np.split(self._words, np.cumsum(sizes[:-1], dtype=int) // 4)

    @property
    def problem(self) -> str:
        return self._error if monotonic() - self._error_time < _ERROR_SECONDS else ""

    def send_values(self, values: Sequence[float]) -> None:
        self._words[self._float_indices] = values
        for datagram in self._datagrams:
            # Reporting an earlier packet's refusal takes the place of sending, so try twice.
            if not self.send_datagram(datagram.data):
                self.send_datagram(datagram.data)

    def send_datagram(self, datagram: bytes | memoryview) -> bool:
        try:
            if not self._is_connected:  # only a connected socket is told that nothing listens
                self._socket.connect(self._address)
                self._is_connected = True
            self._socket.send(datagram)
        except OSError as error:  # tracking continues through a Wi-Fi outage
            is_refused = isinstance(error, ConnectionRefusedError)
            cause = "no program is listening on that port" if is_refused else str(error.strerror)
            if not self.problem:
                logger.warning(f"{self.name}: {cause}. Retrying.")
            self._error, self._error_time, self._is_connected = cause, monotonic(), is_refused
            return False
        return True

    def close(self) -> None:
        self._socket.close()
