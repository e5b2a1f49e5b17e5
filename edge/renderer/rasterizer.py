"""Draws a scene through a fisheye lens with OpenGL, with no screen and no need for a GPU."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import moderngl
import numpy as np
from numpy.random import Generator

from edge.common.arrays import Array
from edge.common.errors import UserError
from edge.geometry.lens import Lens
from edge.renderer import materials
from edge.renderer.clothing import Outfit
from edge.renderer.scene_objects import SceneObject

_SHADOW_SIDE = 192
_NO_COLOUR = "#version 330\nvoid main() {}"


@dataclass(frozen=True, eq=False)
class Lighting:
    uniforms: dict[str, Any]

    @classmethod
    def sample(cls, rng: Generator) -> "Lighting":
        def sample_direction(lowest: float) -> Array:
            vector = np.array([rng.normal(), rng.uniform(lowest, 2.5), rng.normal()])
            return np.asarray(vector / np.linalg.norm(vector))

        tint = 0.3 if rng.random() < 0.12 else 0.06
        intensities = rng.dirichlet([2, 1.5, 2.5])[:, None] * rng.lognormal(0.25, tint, (3, 3))
        return cls({
            "to_lamp": sample_direction(0.5), "to_fill": sample_direction(-0.5),
            "lamp_colour": intensities[0], "fill_colour": intensities[1], "ambient": intensities[2],
            "wrinkles": (rng.integers(materials.PER_KIND), rng.uniform(0.3, 2.4)),
        })  # fmt: skip

    def get_lamp_matrix(self, target: Array) -> Array:
        """Map the world to the clip space of an orthographic lamp, 4 m around `target`."""
        back = self.uniforms["to_lamp"]
        right = np.cross(back, [0.3, 0, 1])
        right /= np.linalg.norm(right)
        axes = np.stack([right / 2, np.cross(back, right) / 2, -back / 4])
        return _create_affine(axes, -axes @ target)


@dataclass(frozen=True, eq=False)
class Scene:
    objects: list[SceneObject]
    lighting: Lighting
    camera_axes: Array  # camera frame to world
    camera_position: Array
    wearer: Outfit | None  # posed, in the world
    rest: Array  # the wearer's vertices at rest, which textures stick to


def _create_affine(axes: Array, offset: Array) -> Array:
    matrix = np.eye(4, dtype=np.float32)
    matrix[:3, :3], matrix[:3, 3] = axes, offset
    return matrix


def _create_solid_mesh(name: str, cells: int) -> tuple[Array, Array, Array]:
    """Return the vertices, normals and triangles of a cube, deformed into the named solid."""
    u, v = np.meshgrid(*[np.linspace(-0.5, 0.5, cells + 1)] * 2)
    face = np.stack([np.full(u.size, 0.5), u.ravel(), v.ravel()], axis=1)
    sides = [(axis, sign) for axis in range(3) for sign in (1, -1)]
    if name in ("floor", "walls"):
        sides = [side for side in sides if (side == (1, -1)) == (name == "floor")]
    vertices = np.concatenate([np.roll(face * sign, axis, axis=1) for axis, sign in sides])
    normals = np.repeat([np.eye(3)[axis] * sign for axis, sign in sides], len(face), axis=0)
    if name in ("floor", "walls"):
        normals = -normals
    elif name == "ball":
        vertices = normals = vertices / np.linalg.norm(vertices, axis=1, keepdims=True) / 2
    elif name in ("rod", "cone"):
        across = vertices[:, ::2]
        across *= (abs(across).max(axis=1) / (np.hypot(*across.T) + 1e-9))[:, None]
        normals = np.where(normals[:, 1:2] == 0, vertices * [1, 0, 1], normals)
        if name == "cone":
            across *= 0.8 - 0.4 * vertices[:, 1:2]
    corner = np.arange(len(vertices)).reshape(-1, cells + 1, cells + 1)[:, :-1, :-1].ravel()
    triangles = corner[:, None] + [0, 1, cells + 2, 0, cells + 2, cells + 1]
    return vertices, normals, triangles


SOLIDS = {"floor": 22, "walls": 10, "box": 4, "rod": 2, "cone": 4, "ball": 3}


class Rasterizer:
    def __init__(self, faces: Array) -> None:
        try:
            self._gl = gl = moderngl.create_context(standalone=True, backend="egl")  # type: ignore[arg-type]
        except Exception as error:  # glcontext raises a bare Exception
            raise UserError(
                f"OpenGL did not start ({error}). Run: apt install libegl1 libgl1 libgl1-mesa-dri"
            ) from None
        gl.enable(gl.DEPTH_TEST)
        gl.enable_direct(0x3000)  # GL_CLIP_DISTANCE0
        source = Path(__file__).with_name("fisheye.vert")
        self._lit: Any = gl.program(source.read_text(), source.with_suffix(".frag").read_text())
        self._unlit: Any = gl.program(source.read_text(), _NO_COLOUR)
        self._lit["shadows"] = 1

        self._textures = gl.texture_array((materials.SIDE, materials.SIDE, materials.LAYERS), 3)
        self._textures.use(0)
        self._shadow_map = gl.depth_texture((_SHADOW_SIDE, _SHADOW_SIDE))
        self._shadow_map.use(1)
        self._shadow_pass = gl.framebuffer(depth_attachment=self._shadow_map)
        self._targets: dict[tuple[int, int], moderngl.Framebuffer] = {}

        self._body = gl.buffer(reserve=(int(faces.max()) + 1) * 13 * 4)
        self._meshes = {"body": self._create_mesh(self._body, faces)}
        for name, cells in SOLIDS.items():
            vertices, normals, triangles = _create_solid_mesh(name, cells)
            columns = np.hstack([vertices, normals, vertices, -np.ones((len(vertices), 4))])
            self._meshes[name] = self._create_mesh(gl.buffer(columns.astype("f4")), triangles)

    def use_textures(self, bank: Array) -> None:
        self._textures.write(bank)
        self._textures.build_mipmaps()
        self._textures.filter = (self._gl.LINEAR_MIPMAP_NEAREST, self._gl.LINEAR)

    def _create_mesh(self, vertices: moderngl.Buffer, triangles: Array) -> dict[Any, Any]:
        indices = self._gl.buffer(triangles.astype("i4").tobytes())
        layouts = {
            self._lit: ("3f 3f 3f 4f", "position", "normal", "rest", "garments"),
            self._unlit: ("3f 40x", "position"),
        }
        return {
            program: self._gl.vertex_array(program, [(vertices, *layout)], indices)
            for program, layout in layouts.items()
        }

    def draw(self, scene: Scene, lens: Lens) -> tuple[Array, Array, Array]:
        """Return a BGR image, its depth code and its body mask, all uint8."""
        if wearer := scene.wearer:
            columns = [wearer.vertices, wearer.normals, scene.rest, wearer.cover]
            self._body.write(np.hstack(columns, dtype="f4"))
        lamp = scene.lighting.get_lamp_matrix(scene.camera_position * [1, 0.4, 1])
        self._shadow_pass.use()
        self._shadow_pass.clear()
        self._draw_pass(self._unlit, scene, {"camera": lamp.T, "max_angle": 0})

        if lens.size not in self._targets:
            layers = [self._gl.renderbuffer(lens.size, channels) for channels in (4, 2)]
            depth = self._gl.depth_renderbuffer(lens.size)
            self._targets[lens.size] = self._gl.framebuffer(layers, depth)
        target = self._targets[lens.size]
        target.use()
        target.clear()
        size, to_camera = np.array(lens.size), scene.camera_axes.T
        focal, centre = np.array(lens.matrix[::3]), np.array(lens.centre)
        self._draw_pass(self._lit, scene, scene.lighting.uniforms | {
            "camera": _create_affine(to_camera, -to_camera @ scene.camera_position).T,
            "lamp": lamp.T,
            "intrinsics": [*(2 * focal / size), *((2 * centre + 1) / size - 1)],
            "distortion": (*lens.coefficients, 0, 0, 0, 0)[:4],
            "max_angle": lens.max_angle,
        })  # fmt: skip
        image, labels = (
            np.frombuffer(target.read(components=channels, attachment=layer), np.uint8)
            for layer, channels in enumerate((4, 2))
        )
        image, labels = image.reshape(*size[::-1], 4), labels.reshape(*size[::-1], 2)
        return np.ascontiguousarray(image[..., 2::-1]), labels[..., 0], labels[..., 1]

    def _draw_pass(self, program: Any, scene: Scene, uniforms: dict[str, Any]) -> None:
        def draw(mesh: str, model: Array, size: Any, surfaces: Array, is_body: bool) -> None:
            _write_uniforms(program, {"model": model.T, "size": size})
            if program is self._lit:
                _write_uniforms(
                    program, {"materials": np.resize(surfaces, (5, 8)), "is_body": is_body}
                )
            self._meshes[mesh][program].render()

        _write_uniforms(program, uniforms)
        if scene.wearer:
            self._gl.enable(self._gl.CULL_FACE)
            self._gl.front_face = "cw" if program is self._lit else "ccw"  # the camera's y is down
            draw("body", np.eye(4), (1, 1, 1), scene.wearer.materials, True)
            self._gl.disable(self._gl.CULL_FACE)
        # Walls come first in a room. Drawn last, their hidden pixels are never shaded.
        for item in reversed(scene.objects):
            if program is self._lit or item.solid not in ("floor", "walls"):
                model = _create_affine(item.axes, item.centre)
                draw(item.solid, model, item.size, item.material, item.worn)


def _write_uniforms(program: Any, uniforms: dict[str, Any]) -> None:
    for name, value in uniforms.items():
        program[name].write(np.asarray(value, "f4").tobytes())
