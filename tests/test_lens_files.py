import json

import cv2
import numpy as np
import pytest
import yaml
from helpers import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

import edge
from edge.common.files import DEMO
from edge.geometry.lens import LENS_SCHEMA, MODELS, Lens
from edge.geometry.lens_file import fit_lens, read_lens

LENS = read_lens(DEMO / "lens.json")
F, C, K1 = LENS.matrix[0], LENS.centre[0], LENS.coefficients[0]
ANGLES = np.radians(np.linspace(0, 92.5, 60))
RADII = F * ANGLES * (1 + K1 * ANGLES**2)
OCAM = np.polynomial.polynomial.polyfit(ANGLES - np.pi / 2, RADII, 3).tolist()
MATRIX = [F, 0, C, 0, F, C, 0, 0, 1]


def fit_model(model, start):
    def compute_residuals(values):
        return values[0] * MODELS[model](ANGLES, *values[1:]) - RADII

    return least_squares(compute_residuals, [F, *start]).x.tolist()


def format_opencv(suffix, coefficients=(K1, 0, 0, 0), size=True):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("K", np.reshape(MATRIX, (3, 3)))
    storage.write("D", np.array([coefficients], float))
    if size:
        storage.write("image_width", 640)
        storage.write("image_height", 640)
    return storage.releaseAndGetString()


def format_ros(model="equidistant"):
    return (
        f"image_width: 640\nimage_height: 640\ncamera_matrix:\n  rows: 3\n  data: {MATRIX}\n"
        f"distortion_model: {model}\ndistortion_coefficients:\n  data: [{K1}, 1e-09, 0, 0, 0]\n"
        "projection_matrix:\n  data: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]\n"
    )


def format_kalibr(model, intrinsics, distortion="none", coefficients=()):
    return (
        f"cam0:\n  camera_model: {model}\n  intrinsics: {intrinsics}\n  resolution: [640, 640]\n"
        f"  distortion_model: {distortion}\n  distortion_coeffs: {list(coefficients)}\n"
    )


def format_basalt(kind, focal, **rest):
    camera = {
        "camera_type": kind,
        "intrinsics": {"fx": focal, "fy": focal, "cx": C, "cy": C, **rest},
    }
    return json.dumps({"value0": {"intrinsics": [camera], "resolution": [[640, 640]]}})


DS, EUCM = fit_model("double-sphere", [0, 0.6]), fit_model("extended-unified", [0.6, 1])
UNIFIED = fit_model("unified", [1, 0, 0])
SIZE = {"image_width": 640, "image_height": 640}
FILES = {
    "ros topic": f"height: 640\nwidth: 640\ndistortion_model: equidistant\nD: [{K1}, 0, 0, 0, 0]\n"
    f"K: {MATRIX}\nbinning_x: 0\nroi:\n  x_offset: 0\n  width: 0\n---\n" * 2,
    "kalibr omni": format_kalibr(
        "omni", [UNIFIED[1], *UNIFIED[:1] * 2, C, C], "radtan", [*UNIFIED[2:], 0, 0]
    ),
    "orb-slam3": yaml.dump(
        {"Camera.type": "KannalaBrandt8", "Camera.width": 640, "Camera.height": 640}
        | {
            f"Camera1.{k}": v
            for k, v in dict(fx=F, fy=F, cx=C, cy=C, k1=K1, k2=0, k3=0, k4=0).items()
        }
    ),
    "vins": yaml.dump(
        {"model_type": "KANNALA_BRANDT", **SIZE}
        | {"projection_parameters": dict(k2=K1, k3=0, k4=0, k5=0, mu=F, mv=F, u0=C, v0=C)}
    ),
    "gyroflow": json.dumps(
        {
            "calib_dimension": {"w": 640, "h": 640},
            "distortion_model": None,
            "input_horizontal_stretch": 1.0,
        }
        | {"fisheye_params": {"camera_matrix": MATRIX, "distortion_coeffs": [K1, 0, 0, 0]}}
    ),
    "ours": json.dumps(LENS_SCHEMA.to_record(LENS)),
    "opencv yaml": format_opencv(".yaml"),
    "opencv xml": format_opencv(".xml"),
    "opencv json": format_opencv(".json"),
    "opencv, no size": format_opencv(".yaml", size=False),
    "ros": format_ros(),
    "kalibr": "# левая камера\n%YAML:1.0\n"
    + format_kalibr("pinhole", [F, F, C, C], "equidistant", [K1, 0, 0, 0]),
    "kalibr ds": format_kalibr("ds", [*DS[1:], DS[0], DS[0], C, C]),
    "basalt ds": format_basalt("ds", DS[0], xi=DS[1], alpha=DS[2]),
    "basalt eucm": format_basalt("eucm", EUCM[0], alpha=EUCM[1], beta=EUCM[2]),
    "ocamcalib": "#direct\n\n2 -200 0\n#inverse\n4 {} {} {} {}\n".format(*OCAM)
    + f"{C} {C}\n1 0 0\n640 640",
    "ocam json": json.dumps(
        {"size": [640, 640], "intrinsic": [[500, 0, C], [0, 500, C]], "polynomialW2C": OCAM}
    ),
}


def read_lens_text(tmp_path, content):
    (path := tmp_path / "lens ü.cfg").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    return read_lens(path)


@pytest.fixture(scope="module")
def expected(demo_frames):
    with edge.Tracker(lens=LENS, rotate=0) as tracker:
        return tracker.track(demo_frames[0])


@pytest.mark.parametrize("name", FILES)
def test_the_same_lens_in_any_format_gives_the_same_pose(name, tmp_path, demo_frames, expected):
    lens = read_lens_text(tmp_path, FILES[name])
    assert read_lens_text(tmp_path, "\ufeff" + FILES[name].replace("\n", "\r\n")) == lens
    rays = np.column_stack([np.sin(ANGLES) * 0.6, np.sin(ANGLES) * -0.8, np.cos(ANGLES)])
    assert fit_lens(lens, (640, 640)).project(rays) == pytest.approx(LENS.project(rays), abs=0.5)
    with edge.Tracker(lens=lens, rotate=0) as tracker:
        pose = tracker.track(demo_frames[0])
    assert np.linalg.norm(pose.joints - expected.joints, axis=1).mean() < 0.01


def test_ocamcalib_swaps_rows_and_columns(tmp_path):
    lens = read_lens_text(tmp_path, "1 -200\n2 314.159265 200\n300 400\n1.1 0.02 0.03\n600 800")
    assert lens.size == (800, 600)
    # Its x is down the rows: row = x·c + y·d + centre row, column = x·e + y + centre column.
    down = np.array([0, np.sin(1), np.cos(1)])
    assert lens.project(down) == pytest.approx([400 + 200 * 0.03, 300 + 200 * 1.1], abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        format_ros("plumb_bob"),
        format_opencv(".yaml", (-0.3, 0.1, 0.001, 0.001, 0)),
        format_opencv(".yaml", (-0.3, 0.1, 0.001, 0.001, -0.02)),
        format_kalibr("pinhole", [F, F, C, C], "radtan", [0, 0, 0, 0]),
        format_kalibr("pinhole", [900, 900, C, C], "equidistant", [0, 0, 0, 0]),
    ],
)
def test_pinhole_calibrations_are_refused(text, tmp_path):
    with pytest.raises(edge.UserError, match="not a fisheye calibration"):
        read_lens_text(tmp_path, text)


def test_an_npz_file(tmp_path):
    np.savez(
        tmp_path / "lens.npz", K=np.reshape(MATRIX, (3, 3)), D=[[K1], [0], [0], [0]], DIM=[640, 640]
    )
    assert read_lens(tmp_path / "lens.npz") == read_lens_text(tmp_path, FILES["opencv yaml"])


@given(st.floats(0, 95), st.floats(0, 360))
def test_the_unified_model_with_tangential_distortion(tmp_path_factory, off_axis, around):
    xi, (k1, k2, p1, p2) = 0.9, (-0.05, 0.004, 0.003, -0.002)
    text = format_opencv(".yaml", (k1, k2, p1, p2)) + f"xi: {xi}\n"
    lens, (a, b) = (
        read_lens_text(tmp_path_factory.getbasetemp(), text),
        np.radians([off_axis, around]),
    )
    ray = np.array([np.sin(a) * np.cos(b), np.sin(a) * np.sin(b), np.cos(a)])
    # It is a pinhole camera with OpenCV's distortion, xi behind the centre of the unit sphere.
    arguments = (
        np.zeros(3),
        np.array([0, 0, xi]),
        np.reshape(MATRIX, (3, 3)),
        np.array([k1, k2, p1, p2]),
    )
    expected = cv2.projectPoints(ray[None], *arguments)[0].ravel()
    assert lens.project(ray) == pytest.approx(expected, abs=0.01)
    assert lens.unproject(expected) == pytest.approx(ray, abs=1e-4)
    turn = np.array([[0, -1], [1, 0]])
    turned = lens.reorient(turn).project(np.append(turn @ ray[:2], ray[2]))
    assert turned == pytest.approx([639 - expected[1], expected[0]], abs=0.01)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (FILES["opencv yaml"] + "alpha: 0.6\n", "alpha"),
        (FILES["ros topic"].replace("binning_x: 0", "binning_x: 2"), "binning_x"),
        (FILES["ros topic"].replace("x_offset: 0", "x_offset: 80"), "x_offset"),
        (
            FILES["gyroflow"].replace("1.0}", "1.33}").replace(": 1.0,", ": 1.33,"),
            "horizontal_stretch",
        ),
        (format_kalibr("ds", [0, 0.6, F, F, C, C], "radtan", [0.1, 0, 0, 0]), "distortion_coeffs"),
    ],
)
def test_parameters_that_would_be_ignored_are_named(tmp_path, text, name):
    with pytest.raises(edge.UserError, match=f"ignored: .*{name}"):
        read_lens_text(tmp_path, text)


def test_a_lens_is_rescaled_but_never_cropped():
    point = np.array([0.5, 0.2, 0.1])
    assert fit_lens(LENS, (1280, 1280)).project(point) == pytest.approx(
        2 * LENS.project(point) + 0.5
    )
    with pytest.raises(edge.UserError, match="aspect ratio"):
        fit_lens(LENS, (640, 480))


def test_a_lens_with_no_size_is_refused_for_frames_that_it_cannot_be_from(tmp_path):
    with pytest.raises(edge.UserError, match="states no image size"):
        fit_lens(read_lens_text(tmp_path, FILES["opencv, no size"]), (1280, 1280))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), ('{"a": 1,\n}', "syntax error.*line"), ("a:\n\tb: 1", "YAML.*line 2")],
)
def test_syntax_errors_are_located(text, cause, tmp_path):
    with pytest.raises(edge.UserError, match=cause):
        read_lens_text(tmp_path, text)


def test_limits(tmp_path):
    nested = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
    with pytest.raises(edge.UserError, match="aliases"):
        read_lens_text(tmp_path, f"a0: &a0 [x]\n{nested}cam0: {{camera_model: *a9}}")
    with pytest.raises(edge.UserError, match="damaged"):
        read_lens_text(tmp_path, format_ros().replace("image_width: 640", "image_width: 1e999"))
    with pytest.raises(edge.UserError, match="over 1 MB"):
        read_lens_text(tmp_path, b" " * (2**20 + 1))
    with pytest.raises(edge.UserError, match="UTF-8"):
        read_lens_text(tmp_path, format_ros().encode("utf-16"))


@given(st.sampled_from(sorted(FILES)), st.floats(0, 1), st.integers(1, 80), st.text(max_size=4))
def test_damage_gives_a_lens_or_a_clear_error(tmp_path_factory, name, position, length, insertion):
    text, start = FILES[name], int(position * len(FILES[name]))
    try:
        lens = read_lens_text(
            tmp_path_factory.getbasetemp(), text[:start] + insertion + text[start + length :]
        )
    except edge.UserError as error:
        assert "lens ü.cfg" in str(error)
    else:
        assert isinstance(lens, Lens) and np.isfinite(lens.project(np.ones(3))).all()


@needs_shared
@pytest.mark.parametrize(
    ("name", "size", "at_80_degrees"),
    [
        ("lenses/opencv_fisheye_front.yaml", (960, 640), 886.5),
        ("lenses/ros_equidistant_alphasense.yaml", (720, 540), 785.0),
        ("lenses/ocamcalib_calib_results.txt", (1600, 1600), 1482.5),
        ("lenses/basalt_ds_tumvi512.json", (512, 512), 520.8),
        ("lenses/basalt_eucm_tumvi512.json", (512, 512), 520.8),
        ("photos/lens.json", (1280, 1024), 1034.3),
    ],
)
def test_real_lens_files(name, size, at_80_degrees):
    lens, angle = read_lens(SHARED / name), np.radians(80)
    assert lens.size == size
    assert lens.project(np.array([np.sin(angle), 0, np.cos(angle)]))[0] == pytest.approx(
        at_80_degrees, abs=1
    )
