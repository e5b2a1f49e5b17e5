"""The shipped fusion model and the rest of world space, with exact poses in the network's place."""

import gc
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stick_figure import (
    LEFT_FOOT,
    RATE,
    RIGHT_FOOT,
    create_postures,
    create_stick_figure,
    get_headset_pose,
)

from edge.geometry.calibration import Calibration
from edge.geometry.mount import Mount
from edge.geometry.rotations import Vector, Y, from_axis_angle
from edge.geometry.skeleton import POINT_INDEX, WRISTS
from edge.inputs.headset import HeadsetPose
from edge.renderer.scripted import create_calibration_clip, create_scripted_clip
from edge.tracking.fusion import FusionModel
from edge.tracking.pose import Pose
from edge.tracking.world import WorldSolver

MODEL = FusionModel()
FEET = [LEFT_FOOT, RIGHT_FOOT]


def solve_postures(
    postures,
    headset=True,
    noise=0.0,
    frame_rate=RATE,
    mount=None,
    confidence=0.85,
    floor=0.0,
    edit=None,
):
    """Return world poses and true points. `edit` returns a changed pose and headset pose."""
    mount, rng, worlds, truth = mount or Mount(), np.random.default_rng(0), [], []
    solver = WorldSolver(MODEL, Calibration(floor=floor), headset)
    for index, posture in enumerate(postures):
        points, head = create_stick_figure(posture)
        camera = points[POINT_INDEX["Head"]] + head @ mount.position
        seen = (points - camera) @ head @ mount.rotation + rng.normal(0, noise, (17, 3))
        pose = Pose(True, seen[:16], seen[16], confidence=confidence and np.full(16, confidence))
        sample = get_headset_pose(points, head)
        if edit:
            pose, sample = edit(index, points, pose, sample)
        worlds.append(solver.update(pose, index / frame_rate, sample if headset else None))
        truth.append(points)
    return worlds, np.array(truth)


def get_points(worlds):
    return np.array([world.points for world in worlds])


def get_lengths(points, parent, child):
    return np.linalg.norm(points[:, POINT_INDEX[child]] - points[:, POINT_INDEX[parent]], axis=1)


@given(st.integers(0, 10_000), st.booleans())
def test_points_that_coincide_still_give_rotations(seed, headset):
    solver, rng = WorldSolver(MODEL, Calibration(), headset), np.random.default_rng(seed)
    sample = HeadsetPose(Vector(0, 1.6, 0), from_axis_angle(Y, 180)) if headset else None
    for index in range(3):
        seen = rng.integers(rng.integers(1, 3), size=(17, 3)) / 2
        body = solver.update(Pose(True, seen[:16], seen[16]), index / RATE, sample)
        assert np.isfinite(body.points).all()
        assert np.linalg.norm(body.bone_rotations, axis=1) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("headset", [True, False])
def test_a_nod_leaves_the_feet_planted(headset):
    worlds, _ = solve_postures(create_postures("nod"), headset)
    feet = get_points(worlds)[RATE // 2 :, FEET]
    assert np.ptp(feet, axis=0).max() < 0.03 and feet[0, :, 1] == pytest.approx(0.07, abs=0.03)
    assert worlds[-1].foot_contacts == (True, True) and worlds[-1].estimated != headset


@pytest.mark.parametrize("headset", [True, False])
def test_a_raised_foot_is_raised_and_does_not_tip_the_body(headset):
    worlds, truth = solve_postures(create_postures("raise"), headset)
    assert worlds[-1].points[:, 1] == pytest.approx(truth[-1, :, 1], abs=0.06)
    assert worlds[-1].foot_contacts == (False, True)


def test_every_frame_rate_gives_the_same_motion():
    tracks = [
        get_points(
            solve_postures(create_scripted_clip("step", 3, rate).postures, frame_rate=rate)[0]
        )
        for rate in (30, 60, 120)
    ]
    for step, track in zip((2, 4), tracks[1:], strict=True):
        assert np.linalg.norm(track[::step] - tracks[0], axis=-1).mean() < 0.008


def test_noise_is_smoothed_and_bones_keep_their_lengths():
    points = get_points(solve_postures(create_postures("still"), noise=0.005, confidence=0.7)[0])[
        2 * RATE :
    ]
    assert np.sqrt(points.var(axis=0).sum(axis=1)).mean() < 0.002
    shins = get_lengths(points, "LeftLeg", "LeftFoot")
    assert np.ptp(shins) < 0.001 and shins == pytest.approx(0.42, abs=0.025)


@pytest.mark.parametrize("has_neck", [True, False])
def test_a_network_with_no_confidence_is_followed(has_neck):
    def remove_neck(index, points, pose, headset):
        return Pose(None, pose.joints - pose.neck), headset

    edit = None if has_neck else remove_neck
    worlds, truth = solve_postures(create_postures("raise"), confidence=None, edit=edit)
    assert np.linalg.norm(get_points(worlds) - truth, axis=-1).mean() < 0.04


def test_controllers_correct_hands_that_the_camera_cannot_see():
    def hide_hands(index, points, pose, headset):
        pose.joints[WRISTS] += [0.05, 0.08, -0.08]
        pose.confidence[WRISTS] = 0.4
        return pose, headset._replace(wrists=tuple(Vector(*point) for point in points[WRISTS]))

    worlds, truth = solve_postures(create_postures("still"), edit=hide_hands)
    assert np.linalg.norm(worlds[-1].points - truth[-1], axis=1)[WRISTS].mean() < 0.025


@pytest.mark.parametrize(("floor", "start"), [(0.0, RATE), (None, 0)], ids=["moves", "unknown"])
def test_a_floor_that_moves_or_is_unknown_does_not_shorten_the_legs(floor, start):
    def lower_origin(index, points, pose, headset):
        return pose, headset._replace(
            position=headset.position - Vector(0, 0.2 * (index >= start), 0)
        )

    worlds, truth = solve_postures(create_postures("still"), floor=floor, edit=lower_origin)
    assert get_lengths(get_points(worlds), "LeftLeg", "LeftFoot")[-1] == pytest.approx(
        0.42, abs=0.025
    )
    assert worlds[-1].points[:, 1] == pytest.approx(truth[-1, :, 1] - 0.2, abs=0.05)
    assert worlds[-1].floor == pytest.approx(-0.2, abs=0.05)


def test_a_floor_that_is_plainly_wrong_is_discarded(caplog):
    worlds, truth = solve_postures(create_scripted_clip("still", 7, RATE).postures, floor=-1.5)
    assert "the floor is now estimated" in caplog.text and abs(worlds[-1].floor) < 0.05
    assert worlds[-1].points[:, 1] == pytest.approx(truth[-1, :, 1], abs=0.05)


@pytest.mark.parametrize(
    ("error", "is_suspect"),
    [({"tilt": 3}, False), ({"tilt": 15}, True), ({"lean": -15}, True), ({"twist": 40}, True)],
)
def test_a_mount_that_is_clearly_wrong_is_noticed(caplog, error, is_suspect):
    postures = create_calibration_clip(np.random.default_rng(0)).postures
    worlds, _ = solve_postures(postures, frame_rate=30, mount=replace(Mount(), **error))
    assert worlds[-1].is_mount_suspect == is_suspect == (caplog.text.count("has slipped") == 1)


@pytest.mark.parametrize("headset", [True, False])
def test_nothing_is_kept_from_frame_to_frame(headset):
    postures, blocks = create_postures("raise"), []
    for _ in range(3):
        solve_postures(postures, headset)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[2] - blocks[1] < len(postures) / 2
