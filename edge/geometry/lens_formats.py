"""Converts the calibration layout of each supported tool to a `Lens`."""

from collections.abc import Iterable
from typing import Any

from edge.common.errors import UserError
from edge.geometry.lens import LENS_SCHEMA, UNKNOWN_SIZE, Lens

CALIBRATION_FORMAT = "segdepth-edge calibration"
_MATRIX_KEYS = ("cameramatrix", "k", "intrinsicmatrix", "intrinsics", "mtx", "m1", "k1")
_DISTORTION_KEYS = (
    "distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist",
    "d", "d1",
)  # fmt: skip
_FISHEYE_MODELS = ("equidistant", "equi", "fisheye", "opencv_fisheye", "kannala_brandt", "kb4")
# Parameters that change the projection and that no model of ours has, with their neutral values
_UNUSED_PARAMETERS = {
    **dict.fromkeys(("alpha", "beta", "skew", "k5", "k6", "p1", "p2", "taux", "tauy"), (0,)),
    **dict.fromkeys(
        ("binningx", "binningy", "inputhorizontalstretch", "inputverticalstretch"), (0, 1)
    ),
    **dict.fromkeys(("xoffset", "yoffset"), (0,)),
}


def create_pinhole_error(evidence: str) -> UserError:
    return UserError(
        f"this is not a fisheye calibration ({evidence}). "
        "Calibrate with a fisheye model, or omit `lens`."
    )


def parse_document(document: dict[str, Any]) -> Lens:
    if document.get("format") == CALIBRATION_FORMAT:
        if not document.get("lens"):
            raise UserError("this calibration has no lens. Give it as `calibration`.")
        document = document["lens"]
    if "coefficients" in document and "centre" in document:
        return LENS_SCHEMA.from_record(document)
    for key, parse in (
        ("value0", _parse_basalt),
        ("cam0", _parse_kalibr),
        ("polynomialW2C", _parse_ocam_json),
        ("Camera.type", _parse_orb_slam),
        ("projection_parameters", _parse_vins),
        ("fisheye_params", _parse_gyroflow),
    ):
        if key in document:
            return parse(document)
    return _parse_opencv(document)


def parse_ocamcalib(numbers: list[float]) -> Lens:
    count, *remainder = numbers[int(numbers[0]) + 1 :]  # skips the pixel-to-ray polynomial
    *polynomial, row, column, c, d, e, height, width = remainder
    if len(polynomial) != count:
        raise ValueError
    # OCamCalib's x is the row, so its matrix [[c, d], [e, 1]] has its axes swapped.
    return Lens(
        _parse_size([width, height]), (column, row), (1.0, e, d, c), "ocam", tuple(polynomial)
    )


def _parse_numbers(value: Any) -> list[float]:
    """Flatten a number, a list, a list of rows, or an OpenCV or ROS matrix."""
    value = value["data"] if isinstance(value, dict) else value
    rows = value if isinstance(value, list) else [value]
    if len(rows) > 64:
        raise ValueError
    return [float(item) for row in rows for item in (row if isinstance(row, list) else [row])]


def _parse_size(value: Any) -> tuple[int, int]:
    width, height = _parse_numbers(value)
    return int(width), int(height)


def _get_values(fields: dict[str, Any], keys: str) -> list[float]:
    return [float(fields[key]) for key in keys.split()]


def _create_lens(size: Any, model: str, values: list[float]) -> Lens:
    *coefficients, fx, fy, cx, cy = values
    return Lens(_parse_size(size), (cx, cy), (fx, 0.0, 0.0, fy), model, tuple(coefficients))


def _refuse_unused(names: Iterable[str]) -> None:
    if listed := ", ".join(names):
        raise UserError(
            f"it has parameters that would be ignored: {listed}. "
            "Calibrate without them, at the size of the frames."
        )


def _normalize_key(key: str) -> str:
    return key.lower().replace("_", "")


def _parse_opencv(document: dict[str, Any]) -> Lens:
    """This also reads ROS's camera_info, as a file or as a saved topic."""
    _refuse_unused(
        key
        for key, value in (document | document.get("roi", {})).items()
        if (neutral := _UNUSED_PARAMETERS.get(_normalize_key(key)))
        and not set(_parse_numbers(value)) <= set(neutral)
    )
    fields = {_normalize_key(key): value for key, value in document.items()}
    matrix, distortion = (
        _parse_numbers(fields[[key for key in keys if key in fields][0]])  # noqa: RUF015
        for keys in (_MATRIX_KEYS, _DISTORTION_KEYS)
    )
    size = UNKNOWN_SIZE
    for key in fields.keys() & {"resolution", "imagesize", "dim", "size"}:
        size = _parse_size(fields[key])
    for prefix in ("image", ""):
        if prefix + "width" in fields:
            size = _parse_size([fields[prefix + "width"], fields[prefix + "height"]])
    fx, skew, cx, _, fy, cy, _, _, _ = matrix
    model, coefficients = "kannala-brandt", distortion[:4]
    stated_model = "".join(fields.get("distortionmodel", "")).lower()
    is_fisheye = _parse_numbers(fields.get("fisheyemodel", -1))[0]
    if "xi" in fields:
        model, coefficients = "unified", _parse_numbers(fields["xi"]) + coefficients
    elif stated_model and stated_model not in _FISHEYE_MODELS:
        raise create_pinhole_error(f"its model is {stated_model}")
    # A pinhole file has k1 k2 p1 p2 k3, so a fifth value is padding only if the model is stated.
    elif not is_fisheye or (len(distortion) > 4 and not stated_model and is_fisheye < 0):
        raise create_pinhole_error("it has pinhole distortion coefficients")
    if any(distortion[4:]):
        raise create_pinhole_error("it has pinhole distortion coefficients")
    if len(distortion) < 4:
        raise ValueError
    return Lens(size, (cx, cy), (fx, skew, 0.0, fy), model, tuple(coefficients))


def _parse_gyroflow(document: dict[str, Any]) -> Lens:
    _refuse_unused(key for key in ("digital_lens",) if document.get(key))
    size = document["calib_dimension"]
    stated = {key: value for key, value in document.items() if value is not None}
    return _parse_opencv(stated | document["fisheye_params"] | {"size": [size["w"], size["h"]]})


def _parse_kalibr(document: dict[str, Any]) -> Lens:
    camera = document["cam0"]
    kind, size = camera["camera_model"], camera["resolution"]
    intrinsics = _parse_numbers(camera["intrinsics"])
    distortion_model = camera.get("distortion_model", "none")
    distortion = _parse_numbers(camera.get("distortion_coeffs", []))
    if kind == "pinhole":
        if distortion_model not in _FISHEYE_MODELS:
            raise create_pinhole_error(f"its model is pinhole with {distortion_model}")
        return _create_lens(size, "kannala-brandt", distortion + intrinsics)
    if kind == "omni" and distortion_model == "radtan":
        return _create_lens(size, "unified", intrinsics[:1] + distortion + intrinsics[1:])
    _refuse_unused(["distortion_coeffs"] if any(distortion) else [])
    if kind == "omni":
        return _create_lens(size, "unified", [intrinsics[0], 0, 0, 0, 0, *intrinsics[1:]])
    return _create_lens(size, {"ds": "double-sphere", "eucm": "extended-unified"}[kind], intrinsics)


def _parse_basalt(document: dict[str, Any]) -> Lens:
    models = {
        "ds": ("double-sphere", "xi alpha"),
        "eucm": ("extended-unified", "alpha beta"),
        "kb4": ("kannala-brandt", "k1 k2 k3 k4"),
    }
    camera, size = document["value0"]["intrinsics"][0], document["value0"]["resolution"][0]
    if camera["camera_type"] not in models:
        raise create_pinhole_error(f"its model is {camera['camera_type']}")
    model, keys = models[camera["camera_type"]]
    return _create_lens(size, model, _get_values(camera["intrinsics"], f"{keys} fx fy cx cy"))


def _parse_orb_slam(document: dict[str, Any]) -> Lens:
    if document["Camera.type"] != "KannalaBrandt8":
        raise create_pinhole_error(f"its model is {document['Camera.type']}")
    # Version 1.0 numbers the cameras, and earlier versions do not.
    fields = {
        key.removeprefix("Camera1.").removeprefix("Camera."): v for key, v in document.items()
    }
    values = _get_values(fields, "k1 k2 k3 k4 fx fy cx cy")
    return _create_lens(_get_values(fields, "width height"), "kannala-brandt", values)


def _parse_vins(document: dict[str, Any]) -> Lens:
    size, fields = (
        _get_values(document, "image_width image_height"),
        document["projection_parameters"],
    )
    if document["model_type"].upper() == "KANNALA_BRANDT":
        return _create_lens(size, "kannala-brandt", _get_values(fields, "k2 k3 k4 k5 mu mv u0 v0"))
    if document["model_type"].upper() != "MEI":
        raise create_pinhole_error(f"its model is {document['model_type']}")
    fields = fields | document["mirror_parameters"] | document["distortion_parameters"]
    return _create_lens(size, "unified", _get_values(fields, "xi k1 k2 p1 p2 gamma1 gamma2 u0 v0"))


def _parse_ocam_json(document: dict[str, Any]) -> Lens:
    centre = float(document["intrinsic"][0][2]), float(document["intrinsic"][1][2])
    c, d, e = _parse_numbers(document.get("affine", [1, 0, 0]))
    polynomial = tuple(_parse_numbers(document["polynomialW2C"]))
    return Lens(_parse_size(document["size"]), centre, (c, d, e, 1.0), "ocam", polynomial)
