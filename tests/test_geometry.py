from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from edge.geometry import rotations, skeleton
from edge.geometry.circle import estimate_lens
from edge.geometry.lens import XR_EGOPOSE, Lens
from edge.geometry.remap import ROTATIONS, VIEWS, RemapTable, get_roll_matrix
from edge.geometry.rotations import from_matrix, to_matrix

# One camera, calibrated in three models.
TUM = [
    Lens((512, 512), (254.9317, 256.8974), (190.9785, 0, 0, 190.9733), "kannala-brandt",
         (0.00348239, 0.00071503, -0.00205324, 0.00020294)),
    Lens((512, 512), (254.9612, 256.8894), (158.2860, 0, 0, 158.2743), "double-sphere",
         (-0.172131, 0.593118)),
    Lens((512, 512), (254.9586, 256.8815), (191.1480, 0, 0, 191.1315), "extended-unified",
         (0.629106, 1.041807)),
]  # fmt: skip


def create_ray(off_axis, around):
    a, b = np.radians([off_axis, around])
    return np.array([np.sin(a) * np.cos(b), np.sin(a) * np.sin(b), np.cos(a)])


@given(st.sampled_from([*TUM, XR_EGOPOSE]), st.floats(0, 97), st.floats(0, 360))
def test_unproject_undoes_project_past_ninety_degrees(lens, off_axis, around):
    direction = create_ray(off_axis, around)
    assert lens.unproject(lens.project(3 * direction)) == pytest.approx(direction, abs=1e-5)


@given(st.floats(0, 97))
def test_three_models_of_one_camera_agree(off_axis):
    pixels = np.array([lens.project(create_ray(off_axis, 0)) for lens in TUM])
    assert np.ptp(pixels, axis=0).max() < 0.85


@given(st.floats(0, 85), st.floats(0, 360))
def test_projection_is_opencvs_in_front_of_the_lens(off_axis, around):
    (fx, _, _, fy), (cx, cy) = XR_EGOPOSE.matrix, XR_EGOPOSE.centre
    matrix, point = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), create_ray(off_axis, around)
    distortion, zero = np.array(XR_EGOPOSE.coefficients), np.zeros(3)
    expected = cv2.fisheye.projectPoints(point[None, None], zero, zero, matrix, distortion)[0]
    assert XR_EGOPOSE.project(point) == pytest.approx(expected.ravel(), abs=0.01)


def test_a_polynomial_is_used_only_while_it_rises():
    lens = Lens((100, 100), (50, 50), (30, 0, 0, 30), coefficients=(-0.12,))
    assert lens.max_angle == pytest.approx((1 / 0.36) ** 0.5, abs=1e-3)
    assert not lens.is_in_field_of_view(create_ray(110, 0))


@pytest.mark.parametrize("size", [(640, 480), (1281, 801), (3840, 2160)])
@pytest.mark.parametrize("rotation", ROTATIONS)
def test_a_dot_lands_in_the_view_where_its_ray_says(size, rotation):
    lens, view = Lens.create_ideal(size, 190, size[1] / 2), VIEWS["fisheye"]
    table, point = RemapTable.build(lens, view, rotation), create_ray(50, 25)
    image = np.zeros(size[::-1], np.uint8)
    centre = np.rint(table.project_to_source(point) * 16).astype(int).tolist()
    cv2.circle(image, centre, size[1] // 4, 255, -1, cv2.LINE_AA, 4)
    seen = table.remap(image)
    centroid = (view.get_pixel_grid() * seen[..., None]).sum((0, 1)) / seen.sum()
    assert centroid == pytest.approx(view.project(point), abs=0.15)


def test_rotation_is_clockwise():
    assert get_roll_matrix(90) @ [0, -1, 0] == pytest.approx([1, 0, 0])  # the top goes to the right


@pytest.mark.parametrize("size", [(1280, 800), (3840, 2160)])
def test_fine_detail_does_not_alias(size):
    noise = np.random.default_rng(0).integers(256, size=size[::-1], dtype=np.uint8)
    table = RemapTable.build(Lens.create_ideal(size, 180, size[1] / 2), VIEWS["fisheye"])
    assert table.remap(noise)[70:120, 70:120].std() < 0.36 * noise.std()


def test_the_squashed_view_of_an_xr_frame_is_a_plain_resize():
    image = cv2.GaussianBlur(np.random.default_rng(0).random((800, 1280)), (0, 0), 6)
    image = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    table = RemapTable.build(XR_EGOPOSE, VIEWS["squashed"])
    expected = cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA)
    assert abs(table.remap(image).astype(int) - expected).mean() < 0.6


@given(st.integers(-40, 40), st.integers(-25, 25), st.integers(200, 340), st.integers(0, 25))
def test_the_circle_is_found_though_cropped_and_indented(dx, dy, radius, black):
    image = np.full((480, 800, 3), black, np.uint8)
    cv2.circle(image, (400 + dx, 240 + dy), radius, (70, 110, 90), -1)
    cv2.circle(image, (400, 40), 150, (black,) * 3, -1)  # a dark shirt, up to the rim
    lens = estimate_lens(image, 180)
    assert lens.centre == pytest.approx((400 + dx, 240 + dy), abs=3)
    assert lens.project(create_ray(90, 0))[0] - lens.centre[0] == pytest.approx(radius, rel=0.015)


def test_xr_egoposes_circle_gives_its_real_lens():
    image = np.zeros((800, 1280, 3), np.uint8)
    cv2.circle(image, (655, 401), 459, (90, 90, 90), -1)
    assert estimate_lens(image) == XR_EGOPOSE
    assert estimate_lens(image, fov=200) != XR_EGOPOSE


def test_with_no_circle_the_field_of_view_is_the_diagonal():
    lens = estimate_lens(np.full((300, 400, 3), 120, np.uint8), 170)
    assert lens.project(create_ray(85, 0))[0] - lens.centre[0] == pytest.approx(250)


def test_resizing_keeps_pixel_edges():
    lens = replace(XR_EGOPOSE, centre=(-0.5, 799.5)).resize((640, 400))
    assert lens.centre == (-0.5, 399.5)


def test_mpjpe_ignores_where_neck_is_and_aligns_nothing_else():
    truth = np.random.default_rng(0).normal(size=(17, 3))
    moved = truth + 5
    moved[3] += [0.3, 0.4, 0]
    assert skeleton.compute_joint_errors(moved, truth) == pytest.approx(0.5 * np.eye(16)[3])


@given(st.integers(0, 10_000), st.sampled_from([None, 90, -90]))
def test_rotations_agree_with_scipy(seed, lock):
    angles = np.random.default_rng(seed).uniform(-180, 180, 3)
    angles[1] = lock or angles[1]
    for order, convert in (("YXZ", rotations.to_euler_yxz), ("ZXY", rotations.to_euler_zxy)):
        matrix = Rotation.from_euler(order, angles, degrees=True).as_matrix()
        found = np.array(convert(from_matrix(matrix)))[[1, 0, 2] if order == "YXZ" else [0, 1, 2]]
        assert Rotation.from_euler(order, found, degrees=True).as_matrix() == pytest.approx(
            matrix, abs=1e-6
        )
    assert to_matrix(from_matrix(matrix)) == pytest.approx(matrix, abs=1e-9)
