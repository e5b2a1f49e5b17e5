import json
import pickle
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import SHARED, needs_shared, run_command, write_bvh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from edge import UserError
from edge.data.actions import get_action_class
from edge.data.cache import CachedDataset
from edge.data.layout import BODY, OUTSIDE_CIRCLE
from edge.data.reader import find_frames, read_labels
from edge.geometry.lens import XR_EGOPOSE
from edge.geometry.remap import VIEWS, get_remap_table
from edge.geometry.skeleton import POINT_INDEX
from edge.renderer import dataset, rig
from edge.renderer.bvh import parse_bvh
from edge.renderer.joint_names import map_joints
from edge.renderer.motion import find_clips, read_clip, split_by_subject
from edge.renderer.retargeting import retarget_motion

VIEW = VIEWS["fisheye"]


def test_rendered_joints_lie_on_the_rendered_body(rendered):
    data = CachedDataset(rendered / "TrainSet", VIEW)
    parse_records = data.records[data.records["posed"]]
    points = parse_records["points"][
        :, [POINT_INDEX[name] for name in ("Spine2", "LeftForeArm", "RightLeg")]
    ]
    x, y = np.moveaxis(np.rint(VIEW.project(points)).clip(0, 191).astype(int), -1, 0)
    depth, region = np.moveaxis(data.planes[parse_records["row"][:, None], y, x][..., 3:], -1, 0)
    seen = region != OUTSIDE_CIRCLE
    assert (region[seen] == BODY).mean() > 0.9
    beneath = np.linalg.norm(points, axis=-1) - 10 * (depth / 255) ** 2.2
    assert (beneath[seen] > 0).mean() > 0.95  # a joint is under the surface that hides it


def test_a_worker_process_is_sent_no_frames_and_still_reads_them(rendered):
    data = CachedDataset(rendered / "TrainSet", VIEW)
    expected, sent = data.get_views(data.records), pickle.dumps(data)
    assert len(sent) < data.planes[0].nbytes
    assert (pickle.loads(sent).get_views(data.records) == expected).all()


def test_the_same_seed_renders_the_same_frames(rendered, tmp_path):
    options = "--train", 3, "--val", 0, "--test", 0, "--size", 128, "--workers", 1
    run_command("edge.render", "--motion", rendered.parent / "motion", "--out", tmp_path, *options)
    files = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(files) == 14
    assert all((tmp_path / name).read_bytes() == (rendered / name).read_bytes() for name in files)


def test_a_character_does_not_depend_on_the_textures_drawn_before_it(tmp_path):
    def render_images(name, *numbers):
        job = dataset.RenderJob(tmp_path / name, "train", (), 0, 64, frames=2)
        list(dataset.run_jobs([replace(job, number=number) for number in numbers], 1))
        return [path.read_bytes() for path in sorted(job.out.rglob("*00200.rgba.*"))]

    alone = render_images("alone", 200)
    assert len(alone) == 2 and render_images("after", 199, 200) == alone


def test_files_pair_by_number_and_skips_are_reported(rendered, tmp_path, caplog):
    caplog.set_level("INFO", "edge")
    clip = shutil.copytree(
        next(rendered.glob("TestSet/*/*/cam_down")), tmp_path / "a/env_001/cam_down"
    )
    expected = CachedDataset(tmp_path, VIEW).records
    images, labels = sorted((clip / "rgba").iterdir()), sorted((clip / "json").iterdir())
    images[1].unlink()  # as many images as labels are left, so a count would pass
    labels[3].unlink()
    labels[4].write_text('{"joints": [], "pts3d_fisheye": [[], [], []]}')
    images[5].write_bytes(b"\x89PNG")
    labels[6].rename(labels[6].with_name("a_0007.json"))
    sorted((clip / "depth").iterdir())[7].unlink()

    data = CachedDataset(tmp_path, VIEW)
    assert (data.records["points"] == expected["points"][[0, 2, 6, 7, 8, 9]]).all()
    assert data.records["has_depth"].tolist() == [True, True, True, False, True, True]
    messages = caplog.text
    caplog.clear()
    assert all(cause in messages for cause in ("is missing", "lacks points", "image is damaged"))
    CachedDataset(tmp_path, VIEW)
    assert "Caching" not in caplog.text


@needs_shared
def test_a_real_annotation(tmp_path):
    for kind in ("rgba", "json"):
        (tmp_path / kind).mkdir()
    shutil.copy(SHARED / "xr-egopose/frame.json", tmp_path / "json/her_000001.json")
    cv2.imwrite(str(tmp_path / "rgba/her.rgba.000001.png"), np.zeros((800, 1280, 3), np.uint8))
    (frame,) = find_frames(tmp_path)
    points = frame.read_labels().points
    assert frame.read_image()[1] == XR_EGOPOSE
    assert points[POINT_INDEX["Neck"]] == pytest.approx([-0.015, -0.200, 0.103], abs=1e-3)
    assert XR_EGOPOSE.project(points[POINT_INDEX["LeftHand"]]) == pytest.approx([839, 184], abs=1)
    for animation, name in json.loads((SHARED / "xr-egopose/actions.json").read_text()).items():
        assert get_action_class(f"{animation}_mixamo_com3")[:5] == name[:5]


@pytest.mark.parametrize("text", ["", "[]", "null", '{"joints": 3}', '{"joints": [{}]}'])
def test_bad_labels_are_user_errors(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError):
        read_labels(tmp_path / "a.json")


def test_a_splayed_rest_pose_carries_over(tmp_path):
    clip = read_clip(write_bvh(tmp_path / "a.bvh", splay=42 * np.tan(np.radians(20))))
    thigh = rig.to_world(clip.postures[0])[rig.BONE["LeftUpLeg"]] @ [0, -1, 0]
    assert thigh == pytest.approx([np.sin(np.radians(20)), -np.cos(np.radians(20)), 0], abs=1e-5)


def test_bad_motion_is_named(tmp_path):
    path = write_bvh(tmp_path / "a.bvh")
    text = path.read_text()
    for corrupted, cause in (
        (text[:-40], "not a complete"),
        (text.replace("LeftForeArm", "Bone7"), "recognized as LeftForeArm.*joint-names.json"),
        (text.replace("Frames: 8", "Frames: 4"), "Frames: 4, but has 8 rows"),
        (text.replace("Time: 0.1", "Time: 0"), "Frame Time is 0"),
        (text.replace("OFFSET 28 0 0", "OFFSET 0 0 0"), "not plausible"),
    ):
        path.write_text(corrupted)
        with pytest.raises(UserError, match=cause):
            read_clip(path)


def test_unknown_joint_names_can_be_stated(tmp_path):
    path = write_bvh(tmp_path / "a.bvh", seed=1)
    expected = read_clip(path).postures
    path.write_text(path.read_text().replace("LeftForeArm", "Bone 7"))
    (tmp_path / "joint-names.json").write_text('{"LeftForeArm": "Bone 7"}')
    assert (read_clip(path).postures == expected).all()


@pytest.mark.parametrize(
    "scheme",
    [
        "{side}Collar {side}Shoulder {side}Elbow {side}Wrist "
        "{side}Hip {side}Knee {side}Ankle {side}Toe",
        "clavicle_{s} upperarm_{s} lowerarm_{s} hand_{s} thigh_{s} calf_{s} foot_{s} ball_{s}",
        "{s}Collar {s}Shldr {s}ForeArm {s}Hand {s}Thigh {s}Shin {s}Foot {s}Toe",
        "shoulder.{s} upper_arm.{s} forearm.{s} hand.{s} thigh.{s} shin.{s} foot.{s} toe.{s}",
    ],
)
def test_common_naming_schemes(tmp_path, scheme):
    path = write_bvh(tmp_path / "a.bvh", seed=1)
    text, expected = path.read_text(), read_clip(path).postures
    parts = "Shoulder", "Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot", "ToeBase"
    for side in ("Left", "Right"):
        for part, name in zip(
            parts, scheme.format(side=side, s=side[0].lower()).split(), strict=True
        ):
            text = text.replace(f"mixamorig:{side}{part} ", f"{name} ")
    path.write_text(text.replace("Spine", "Chest"))
    assert (read_clip(path).postures == expected).all()


@given(st.integers(0, 23), st.booleans())
def test_any_rest_axes_in_a_y_up_or_z_up_world_give_the_same_postures(
    tmp_path_factory, index, is_z_up
):
    motion = parse_bvh(write_bvh(tmp_path_factory.getbasetemp() / "a.bvh", seed=1).read_text())
    motion = replace(motion, root_positions=np.tile([0.0, 95, 0], (8, 1)))
    axes = Rotation.create_group("O").as_matrix()[index].round()
    world = rig.compose_rotation("x", 90 * is_z_up)
    converted = replace(
        motion,
        offsets={name: axes @ offset for name, offset in motion.offsets.items()},
        rotations={name: world @ rotation @ axes.T for name, rotation in motion.rotations.items()},
        root_positions=motion.root_positions @ world.T,
    )
    names = map_joints(motion, {})
    for actual, expected in zip(
        retarget_motion(converted, names), retarget_motion(motion, names), strict=True
    ):
        assert actual == pytest.approx(expected, abs=1e-5)


@needs_shared
@pytest.mark.parametrize("case", ["z-up", "rest-axes", "joint-names"])
def test_exports_of_one_motion_agree(case):
    directory = SHARED.parent / "cases" / f"bvh-{case}"
    first, second = (
        read_clip(directory / kind / "step_1.bvh").postures for kind in ("motion", "plain")
    )
    differences = Rotation.from_matrix((first.swapaxes(-1, -2) @ second).reshape(-1, 3, 3))
    degrees = np.degrees(differences.magnitude()).reshape(first.shape[:2]).max(axis=0)
    if case == "rest-axes":
        # Without a standing rest pose, a foot's pitch and an arm's roll come from one frame.
        limits = [20 if "Foot" in bone else 8 for bone in rig.BONE]
        assert (degrees < limits).all()
    else:
        assert degrees.max() < 0.1


def test_asking_for_more_frames_adds_them_and_changes_no_file(rendered, tmp_path):
    options = "--motion", rendered.parent / "motion", "--out", tmp_path, "--size", 128, "--val", 0
    run_command("edge.render", *options, "--test", 0, "--train", 2)
    edited = next(tmp_path.rglob("*_000001.json"))
    edited.write_text('{"empty": true}')
    run_command("edge.render", *options, "--test", 0, "--train", 5)
    assert len(find_frames(tmp_path)) == 5 and edited.read_text() == '{"empty": true}'
    last = next(tmp_path.rglob("*.rgba.000005.png"))
    assert last.read_bytes() == (rendered / last.relative_to(tmp_path)).read_bytes()


def test_the_cache_follows_a_lens_file_in_any_format(rendered, tmp_path):
    clip = shutil.copytree(next(rendered.glob("TestSet/*/*/cam_down")), tmp_path / "clip")
    before = np.array(CachedDataset(tmp_path, VIEW).planes)
    lens = {"K": [[40, 0, 87.5], [0, 40, 54.5], [0, 0, 1]], "D": [0, 0, 0, 0]}
    (clip / "lens.json").write_text(json.dumps(lens))
    image, lens = find_frames(tmp_path)[0].read_image()
    after = CachedDataset(tmp_path, VIEW).planes
    assert lens.matrix[0] == 40 and (after != before).any()
    assert (after[0, ..., :3] == get_remap_table(lens, VIEW).remap(image)).all()


def test_a_subject_has_one_split_which_never_changes(tmp_path):
    for subject in range(1, 21):
        for take in (1, 2):
            (tmp_path / f"{subject}_{take}.BVH").touch()

    def get_subjects():
        splits = split_by_subject(find_clips(tmp_path), tmp_path / "splits.json")
        return {name: {int(path.stem[:-2]) for path in paths} for name, paths in splits.items()}

    splits = get_subjects()
    assert splits["test"] == {5, 10, 15, 20} and splits["val"] == {4, 14}
    assert len(splits["train"]) == 14
    (tmp_path / "0_1.bvh").touch()
    assert get_subjects() == splits | {"train": splits["train"] | {0}}
