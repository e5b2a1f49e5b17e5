"""An OSC receiver written from the specification, so that it shares nothing with the sender."""

import select
import struct


def _read_string(data):
    end = data.index(0)
    return data[:end].decode(), data[end // 4 * 4 + 4 :]


def read_message(data):
    address, data = _read_string(data)
    tags, data = _read_string(data)
    arguments = []
    for tag in tags[1:]:
        if tag == "s":
            value, data = _read_string(data)
        else:
            (value,), data = struct.unpack(f">{tag}", data[:4]), data[4:]
        arguments.append(value)
    assert not data
    return address, arguments


def read_bundle(data):
    """[(address, arguments), ...]"""
    assert data.startswith(b"#bundle\0") and len(data) <= 1472
    data, messages = data[16:], []
    while data:
        size = int.from_bytes(data[:4], "big")
        messages.append(read_message(data[4 : 4 + size]))
        data = data[4 + size :]
    return messages


def receive_messages(receiver, timeout=2):
    """Return the messages of the next datagram, and of all that are queued behind it."""
    messages = []
    while select.select([receiver], [], [], 0 if messages else timeout)[0]:
        data = receiver.recv(65536)
        messages += read_bundle(data) if data.startswith(b"#") else [read_message(data)]
    return messages
