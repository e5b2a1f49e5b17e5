"""Headset and controller poses, from files and from each protocol."""

import json
import socket
import struct
import time
from contextlib import closing

import numpy as np
import pytest
from helpers import parse_records, wait_until
from osc_reader import read_message
from pythonosc.osc_message_builder import build_msg
from scipy.spatial.transform import Rotation
from stick_figure import AHEAD

from edge import UserError
from edge.common.files import DEMO
from edge.geometry.rotations import Vector, Y, from_axis_angle, to_matrix
from edge.imaging.frame import Frame
from edge.inputs.factory import open_headset
from edge.inputs.headset import (
    FilePoseSource,
    HeadsetPose,
    format_pose_line,
    interpolate_pose,
    read_pose_file,
)
from edge.inputs.headset_udp import UdpPoseSource
from edge.renderer import rig

RECORDS = parse_records((DEMO / "headset.jsonl").read_text())


def open_edited_file(path, key, edit):
    path.write_text("\n".join(json.dumps(record | {key: edit(record[key])}) for record in RECORDS))
    return FilePoseSource(path)


@pytest.mark.parametrize(
    ("key", "edit", "cause"),
    [
        ("position", lambda p: [p[0], p[1] - 1.6, p[2]], "floor"),
        ("position", lambda p: [100 * value for value in p], "metres"),
        ("rotation", lambda q: [q[3], *q[:3]], "order x, y, z, w"),
        ("time", lambda t: 1000 * t, "clock in seconds"),
        ("time", lambda t: t + 1.8e9, "the video's clock"),
        ("position", lambda p: "123", "line 1: Expected a finite position"),
    ],
)
def test_other_conventions_are_refused_by_name(tmp_path, key, edit, cause):
    with pytest.raises(UserError, match=cause):
        open_edited_file(tmp_path / "a.jsonl", key, edit)


@pytest.mark.parametrize("key", ["position", "rotation"])
def test_unitys_vector_objects_are_read(tmp_path, key):
    source = open_edited_file(
        tmp_path / "a.jsonl", key, lambda v: dict([*zip("xyzw", v, strict=False)][::-1])
    )
    frame = Frame(None, time=1.01)
    assert source.get_pose(frame) == FilePoseSource(DEMO / "headset.jsonl").get_pose(frame)


def test_a_deeply_nested_line_is_an_error(tmp_path):
    (tmp_path / "a.jsonl").write_text("[" * 200_000)
    with pytest.raises(UserError, match="line 1"):
        FilePoseSource(tmp_path / "a.jsonl")


def test_packets_are_ignored_until_one_is_plausible(caplog):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.bind(("127.0.0.1", 0))
        port = sender.getsockname()[1]
    with (
        closing(UdpPoseSource(str(port))) as source,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        for height in (161.0, 0.0, 1.5):
            packet = build_msg(
                "/VMC/Ext/Hmd/Pos", ["serial", 0.0, height, 0.0, 0.0, 0.0, 0.0, 1.0]
            ).dgram
            sender.sendto(packet, source.address)
        deadline = time.monotonic() + 5
        while not (pose := source.get_pose(Frame(None))) and time.monotonic() < deadline:
            time.sleep(0.01)
    assert pose.position.y == 1.5 and caplog.text.count("Ignoring headset poses") == 1
    assert "metres" in caplog.text


def test_the_headset_is_interpolated_and_never_used_stale():
    samples = [HeadsetPose(Vector(t, 0, 0), from_axis_angle(Y, 100 * t), t) for t in (1, 1.1, 1.2)]
    for moment in (1.03, 1.22):
        found = interpolate_pose(samples, moment)
        assert found.position[0] == pytest.approx(moment)
        assert to_matrix(found.rotation) == pytest.approx(
            rig.compose_rotation("y", 100 * moment), abs=1e-6
        )
    assert interpolate_pose(samples, 1.5) is None and interpolate_pose([], 1) is None


def test_the_listener_takes_both_protocols_and_counts_malformed_packets(receiver):
    quaternion = Rotation.from_euler("YXZ", [-30, -20, 10], degrees=True).as_quat().tolist()
    vmc = build_msg("/VMC/Ext/Hmd/Pos", ["serial", 1.0, 1.5, 2.0, *quaternion]).dgram
    vrchat = build_msg("/tracking/vrsystem/head/pose", [1.0, 1.5, 2.0, -20.0, -30.0, 10.0]).dgram
    malformed = [b"", b"\xff" * 9, b"#bundle\0" + struct.pack(">qi", 1, -4), vmc[:30],
               build_msg("/VMC/Ext/Hmd/Pos", ["serial", *[float("nan")] * 7]).dgram]  # fmt: skip
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    for packet in (b"#bundle\0" + struct.pack(">qi", 1, len(vmc)) + vmc, vrchat):
        with closing(UdpPoseSource(str(port))) as headset:
            assert headset.address == ("127.0.0.1", port)
            for data in (*malformed, build_msg("/VMC/Ext/OK", [1]).dgram, packet):
                receiver.sendto(data, headset.address)
            for _ in range(500):
                if sample := headset.get_pose(Frame(None)):
                    break
                time.sleep(0.01)
            assert headset.malformed_count == len(malformed)
        expected = Rotation.from_euler("YXZ", [30, 20, 10], degrees=True).as_matrix() @ AHEAD
        assert to_matrix(sample.rotation) == pytest.approx(expected, abs=1e-5)
        assert sample.position.to_list() == pytest.approx([1, 1.5, -2])


HEAD = [0.0, 1.6, 0.0, 0.0, 0.0, 0.0, 1.0]
CONTROLLERS = [[x, 1.1, 0.4, 0.0, 0.0, 0.0, 1.0] for x in (-0.2, 0.2)]  # in Unity, left first
WRISTS = [[-0.234, 1.137, -0.235], [0.234, 1.137, -0.235]]  # in our world


def assert_receives_wrists(source, send_poses):
    def get_wrists():
        send_poses()
        pose = source.get_newest_pose()
        return pose and None not in pose.wrists and pose.wrists

    assert np.array(wait_until(get_wrists)) == pytest.approx(np.array(WRISTS), abs=1e-5)


@pytest.mark.parametrize("protocol", ["vmc", "vrchat"])
def test_hands_arrive_with_the_head(receiver, protocol):
    messages = {
        "vmc": [
            ("/VMC/Ext/Con/Pos", ["LHR-2", *CONTROLLERS[1]]),
            ("/VMC/Ext/Con/Pos", ["LHR-1", *CONTROLLERS[0]]),
            ("/VMC/Ext/Con/Pos", ["on the floor", 0.9, *HEAD[2:3] * 2, *HEAD[3:]]),
            ("/VMC/Ext/Hmd/Pos", ["hmd", *HEAD]),
        ],
        "vrchat": [
            (f"/tracking/vrsystem/{name}/pose", [x, y, -z, 0.0, 0.0, 0.0])
            for name, (x, y, z) in zip(
                ("leftwrist", "rightwrist", "head"), (*WRISTS, HEAD[:3]), strict=True
            )
        ],
    }[protocol]
    with closing(UdpPoseSource("1", uses_free_port=True)) as source:
        assert_receives_wrists(
            source, lambda: [receiver.sendto(build_msg(*m).dgram, source.address) for m in messages]
        )


def test_vmt_is_asked_for_the_headset_and_the_controllers(receiver):
    """The receiver plays the driver, whose messages are as in its source, version 0.15."""

    def receive_requests(count):
        return [read_message(receiver.recv(999)) for _ in range(count)]

    def send_poses():
        for serial, (x, y, z, *rotation) in zip(
            ("A", "B", "HMD"), (*CONTROLLERS, HEAD), strict=True
        ):
            reply = build_msg("/VMT/Out/SubscribedDevice", [serial, x, y, -z, *rotation])
            receiver.sendto(reply.dgram, source.address)

    with closing(open_headset(f"vmt:127.0.0.1:{receiver.getsockname()[1]}")) as source:
        assert not source.has_floor and receive_requests(3) == [
            ("/VMT/Set/Destination", [*source.address]),
            ("/VMT/Subscribe/Device", ["HMD"]),
            ("/VMT/Get/Devices/List", []),
        ]
        devices = build_msg("/VMT/Out/Devices/List", ["0:H\n1:LHB-1\n2:A\n3:VMT_1\n4:B\n"])
        receiver.sendto(devices.dgram, source.address)
        assert [arguments for _, arguments in receive_requests(2)] == [["A"], ["B"]]
        assert_receives_wrists(source, send_poses)
    assert wait_until(
        lambda: receive_requests(1) == [("/VMT/Set/Destination", ["127.0.0.1", 39571])]
    )


def test_a_file_gives_controllers_or_wrists(tmp_path):
    head, left = ({"position": pose[:3], "rotation": pose[3:]} for pose in (HEAD, CONTROLLERS[0]))
    record = head | {"time": 0, "left_controller": left, "right_wrist": [0.234, 1.137, 0.235]}
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    (pose,) = read_pose_file(tmp_path / "a.jsonl")
    assert np.array(pose.wrists) == pytest.approx(np.array(WRISTS))
    (tmp_path / "a.jsonl").write_text(format_pose_line(pose))
    assert read_pose_file(tmp_path / "a.jsonl") == [pose]
