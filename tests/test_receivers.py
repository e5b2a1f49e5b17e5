"""What each receiver makes of our packets and files, by that receiver's own rules."""

import gc
import json
import struct
import sys
import time
from contextlib import closing
from dataclasses import replace
from itertools import pairwise, product
from types import SimpleNamespace

import bvhio
import numpy as np
import pytest
from osc_reader import receive_messages
from scipy.spatial.transform import Rotation
from stick_figure import AHEAD, RATE, create_exact_results, create_postures

from edge import UserError
from edge.geometry.rotations import Vector, to_matrix
from edge.geometry.skeleton import POINT_INDEX
from edge.imaging.frame import Frame
from edge.outputs.bvh import BvhSink
from edge.outputs.headset_rate import HeadsetRateSink
from edge.outputs.osc import OscSink
from edge.outputs.trackers import parse_trackers
from edge.outputs.vmc import VmcSink
from edge.outputs.vmt import VmtSink
from edge.outputs.vrm import read_vrm_offsets
from edge.renderer import rig
from edge.tracking import bones
from edge.tracking.pose import UNTRACKED_POSE
from edge.tracking.result import Result

TO_UNITY = np.array([1, 1, -1])


def open_sink(kind, receiver, *options, trackers="all"):
    return closing(
        kind(f"127.0.0.1:{receiver.getsockname()[1]}", parse_trackers(trackers), *options)
    )


def send_and_receive(kind, receiver, result, *options, trackers="all"):
    with open_sink(kind, receiver, *options, trackers=trackers) as sink:
        sink.write(Result(Frame(None), UNTRACKED_POSE, None))  # must send nothing
        sink.write(result)
        return receive_messages(receiver)


def test_osc_is_in_unitys_axes(receiver):
    def get_left_foot(result):
        return np.array(
            dict(send_and_receive(OscSink, receiver, result))["/tracking/trackers/2/position"]
        )

    raised, stepped = (
        create_exact_results(create_postures("raise"))[0],
        create_exact_results(create_postures("step"))[0],
    )
    at_rest = get_left_foot(raised[0])
    assert at_rest == pytest.approx([0.3 - 0.178, 0.07, 0.244], abs=0.01)  # left is -x
    assert (get_left_foot(raised[-1]) - at_rest)[1] == pytest.approx(0.35, abs=0.03)
    assert (get_left_foot(stepped[-1]) - at_rest)[2] == pytest.approx(0.38, abs=0.03)
    default = [
        address
        for address, _ in send_and_receive(OscSink, receiver, raised[0], trackers="hip,feet")
    ]
    assert [address.split("/")[3] for address in default[::2]] == ["head", "1", "2", "3"]


def test_osc_rotations_are_unitys_euler_angles(receiver):
    heading = Rotation.from_euler("YXZ", [30, 20, 10], degrees=True).as_matrix() @ AHEAD
    messages = dict(
        send_and_receive(
            OscSink,
            receiver,
            create_exact_results([rig.create_rest_posture()], heading=heading)[0][0],
        )
    )
    for tracker in ("1", "2", "4", "6"):
        assert messages[f"/tracking/trackers/{tracker}/rotation"] == pytest.approx(
            [-20, -30, 10], abs=0.5
        )


def test_vmc_bones_rebuild_the_body(receiver):
    results, truth = create_exact_results(create_postures("raise"))
    messages = send_and_receive(VmcSink, receiver, results[-1])
    assert messages[0] == ("/VMC/Ext/OK", [1])
    placed = []
    for (_, (name, *values)), parent in zip(messages[3:], bones.PARENT_INDICES, strict=False):
        position, rotation = np.array(values[:3]), Rotation.from_quat(values[3:])
        if name != "Hips":
            position, rotation = (
                placed[parent][0] + placed[parent][1].apply(position),
                placed[parent][1] * rotation,
            )
        placed.append((position, rotation))
    for bone, point in (("LeftToes", "LeftToeBase"), ("RightHand", "RightHand"), ("Head", "Head")):
        assert placed[bones.BONE_INDEX[bone]][0] == pytest.approx(
            truth[-1, POINT_INDEX[point]] * [1, 1, -1], abs=0.02
        )
    trackers = [values for address, values in messages if address == "/VMC/Ext/Tra/Pos"]
    assert len(trackers) == 8 and trackers[1][1:4] == pytest.approx(
        placed[bones.BONE_INDEX["LeftFoot"]][0], abs=0.02
    )


def test_bvh_rebuilds_the_body_and_keeps_time_over_dropped_frames(tmp_path):
    results, truth = create_exact_results(create_postures("raise"))
    with closing(BvhSink(tmp_path / "a.bvh", RATE)) as sink:
        for result in results[:80] + results[90:]:
            sink.write(result)
    assert bvhio.readAsBvh(str(tmp_path / "a.bvh")).FrameCount == len(results)
    root = bvhio.readAsHierarchy(str(tmp_path / "a.bvh"))
    for frame in (0, 85, 179):
        joints = {joint.Name: joint.PositionWorld for joint, _, _ in root.loadPose(frame).layout()}
        for name in ("LeftFoot", "RightFoot", "LeftHand", "Head"):
            assert list(joints[name]) == pytest.approx(
                100 * truth[frame, POINT_INDEX[name]], abs=3.5
            )


def test_a_bvh_file_is_in_step_with_its_video_and_valid_before_it_is_closed(tmp_path):
    results, _ = create_exact_results(create_postures("raise")[:40])
    with closing(BvhSink(tmp_path / "a.bvh", RATE)) as sink:
        for result in results:
            sink.write(
                result if result.frame_index >= 30 else Result(result.frame, UNTRACKED_POSE, None)
            )
        motion = bvhio.readAsBvh(str(tmp_path / "a.bvh"))
    assert motion.FrameCount == len(motion.Root.Keyframes) == 40
    assert motion.Root.Children[0].Offset.y == pytest.approx(37, abs=1)


def test_rotations_stay_continuous_through_straight_limbs():
    postures = np.tile(create_postures("still")[0], (200, 1, 1, 1))
    for posture, bend in zip(
        postures, 40 + 48 * np.cos(np.linspace(0, 2 * np.pi, 200)), strict=True
    ):
        posture[rig.BONE["LeftLeg"]] = rig.compose_rotation("x", bend)
        posture[rig.BONE["RightArm"]] = rig.compose_rotation("zx", 70, -50)
        posture[rig.BONE["RightForeArm"]] = rig.compose_rotation("y", bend)
    turns = [
        Rotation.from_matrix([*map(to_matrix, r.world.bones.rotations)])
        for r in create_exact_results(postures)[0]
    ]
    assert max(np.degrees((a.inv() * b).magnitude()).max() for a, b in pairwise(turns)) < 12


@pytest.mark.parametrize("program", ["vrchat", "slimevr"])
def test_feet_stay_planted_in_the_receivers_space_during_a_nod_and_a_quarter_turn(
    receiver, program
):
    """Each program rotates our space by the head's rotation, and shifts our head onto its own."""
    postures = create_postures("nod")[::6]
    for posture, degrees in zip(postures, np.linspace(0, 90, len(postures)), strict=True):
        posture[rig.BONE["Neck"]] = rig.compose_rotation("y", degrees) @ posture[rig.BONE["Neck"]]
    to_theirs = Rotation.from_euler("y", 70, degrees=True)  # their space has its own origin
    for result, points in zip(*create_exact_results(postures), strict=True):
        sent = dict(send_and_receive(OscSink, receiver, result, program))
        x, y, z = sent["/tracking/trackers/head/rotation"]
        forward = to_theirs.apply(to_matrix(result.headset_pose.rotation)[:, 2] * TO_UNITY)
        their_yaw = Rotation.from_euler("y", np.arctan2(forward[0], forward[2]))
        # VRChat reads the yaw and aligns the head bone. SlimeVR reads all, and aligns the headset.
        is_vrchat = program == "vrchat"
        ours = Rotation.from_euler("YXZ", [y, 0, 0] if is_vrchat else [y, x, z], degrees=True)
        anchor = (
            points[POINT_INDEX["Head"]] if is_vrchat else np.array(result.headset_pose.position)
        )
        foot = np.subtract(
            sent["/tracking/trackers/2/position"], sent["/tracking/trackers/head/position"]
        )
        placed = (their_yaw * ours.inv()).apply(foot) + to_theirs.apply(anchor * TO_UNITY)
        expected = to_theirs.apply(points[POINT_INDEX["LeftFoot"]] * TO_UNITY)
        assert placed == pytest.approx(expected, abs=0.002)


def write_vrm(path, version, scale=0.5):
    """Write an avatar whose bones all start 10 cm above and 2 cm left of their parents."""
    names = [name[0].lower() + name[1:] for name in bones.BONE_NAMES if "Toes" not in name]
    nodes = [{"translation": [0.02 if version else -0.02, 0.1, 0]} for _ in names]
    nodes[0] = {"translation": [0, 0.92 * scale, 0]}
    listed = [{"bone": name, "node": index} for index, name in enumerate(names)]
    humanoid = {"humanoid": {"humanBones": {b["bone"]: b for b in listed} if version else listed}}
    text = json.dumps({"nodes": nodes, "extensions": {"VRMC_vrm" if version else "VRM": humanoid}})
    path.write_bytes(struct.pack("<4s3I4s", b"glTF", 2, 0, len(text), b"JSON") + text.encode())
    return path


@pytest.mark.parametrize("version", [0, 1])
def test_vmc_leaves_an_avatars_bones_their_own_lengths(receiver, tmp_path, version):
    avatar = read_vrm_offsets(write_vrm(tmp_path / "a.vrm", version))
    result = create_exact_results(create_postures("raise"))[0][-1]
    messages = send_and_receive(VmcSink, receiver, result, avatar)
    sent = {values[0]: values[1:4] for address, values in messages if "Bone" in address}
    assert sent.pop("Hips")[1] == pytest.approx(0.5 * 0.903, abs=0.002)
    for name, position in sent.items():
        assert position == pytest.approx([0, 0, 0] if "Toes" in name else [-0.02, 0.1, 0])
    (tmp_path / "b.vrm").write_bytes((tmp_path / "a.vrm").read_bytes()[:99])
    with pytest.raises(UserError, match="not a VRM avatar"):
        read_vrm_offsets(tmp_path / "b.vrm")


@pytest.mark.parametrize(("is_raw", "space"), [(True, "Raw"), (False, "Room")])
def test_vmt_gets_trackers_in_the_headsets_space_and_is_turned_off(receiver, is_raw, space):
    results, truth = create_exact_results(create_postures("step"))
    messages = send_and_receive(VmtSink, receiver, results[-1], is_raw, trackers="hip,feet")
    assert [(a, *v[:3]) for a, v in messages] == [
        (f"/VMT/{space}/Unity", n, 1, 0) for n in (1, 2, 3)
    ]
    assert messages[1][1][3:6] == pytest.approx(truth[-1, POINT_INDEX["LeftFoot"]] * TO_UNITY)
    assert [values[:2] for _, values in receive_messages(receiver)] == [[1, 0], [2, 0], [3, 0]]


def test_a_port_that_nothing_listens_on_is_reported(receiver, caplog):
    result = create_exact_results(create_postures("still")[:1])[0][0]
    with open_sink(OscSink, receiver) as sink:
        sink.write(result)
        assert not sink.problem
        receiver.close()
        for _ in range(9):
            sink.write(result)
        assert "no program is listening" in sink.problem and len(caplog.records) == 1


def test_bvh_curves_are_continuous_through_a_full_turn_and_a_deep_knee_bend(tmp_path):
    postures = np.tile(create_postures("still")[0], (120, 1, 1, 1))
    for posture, fraction in zip(postures, np.linspace(0, 1, 120), strict=True):
        posture[0] = rig.compose_rotation("y", 400 * fraction - 20)
        posture[rig.BONE["LeftLeg"]] = rig.compose_rotation("x", 140 * fraction)
    with closing(BvhSink(tmp_path / "a.bvh", RATE)) as sink:
        for result in create_exact_results(postures)[0]:
            sink.write(result)
    rows = np.loadtxt((tmp_path / "a.bvh").read_text().splitlines()[-120:])
    assert abs(np.diff(rows[:, 3:], axis=0)).max() < 15 and np.ptp(rows[:, 5]) > 395


def test_outputs_follow_the_headset_between_frames_and_stop_without_them(receiver):
    result = create_exact_results(create_postures("still")[:1])[0][0]
    pose = result.headset_pose
    headset = SimpleNamespace(get_newest_pose=lambda: pose)
    with open_sink(OscSink, receiver) as osc, closing(HeadsetRateSink([osc], headset)) as sink:
        sink.write(result)
        before, now = dict(receive_messages(receiver)), time.monotonic()
        moved = pose._replace(position=pose.position + Vector(0.1, 0, 0))
        headset.listener(moved._replace(time=now + 0.02))
        after = dict(receive_messages(receiver))
        headset.listener(moved._replace(time=now + 0.26))
        sink.write(replace(result, world=None))
        headset.listener(moved._replace(time=time.monotonic() + 0.02))
    addresses = [f"/tracking/trackers/{name}/position" for name in ("head", 1, 2)]
    assert [after[a][0] - before[a][0] for a in addresses] == pytest.approx(
        [0.1, 0.075, 0], abs=1e-4
    )
    assert not receive_messages(receiver, timeout=0.05)


def test_sinks_keep_nothing_from_frame_to_frame(receiver, tmp_path):
    results, blocks = create_exact_results(create_postures("raise"))[0], []
    with (
        open_sink(OscSink, receiver) as osc,
        open_sink(VmcSink, receiver) as vmc,
        closing(BvhSink(tmp_path / "a.bvh", RATE)) as bvh,
    ):
        for start in range(0, 9, 3):
            for result, sink in product(results, (osc, vmc, bvh)):
                sink.write(replace(result, frame=Frame(None, time=start + result.time)))
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < len(results) / 2
