#version 330
// Kannala-Brandt projection for each vertex. Meshes are fine enough for lines to curve.

uniform mat4 model;
uniform vec3 size;
uniform mat4 camera;      // world to camera, or to the lamp's clip space in the shadow pass
uniform mat4 lamp;
uniform vec4 intrinsics;  // focal length and centre, in clip space
uniform vec4 distortion;
uniform float max_angle;  // zero in the shadow pass

in vec3 position, normal, rest;
in vec4 garments;
out vec3 in_camera, in_lamp, surface, facing, local_facing;
out vec4 cover;

void main() {
    vec4 world = model * vec4(position * size, 1);
    in_camera = (camera * world).xyz;
    facing = mat3(model) * (normal / size);
    in_lamp = (lamp * (world + vec4(normalize(facing) * 0.02, 0))).xyz * 0.5 + 0.5;
    local_facing = normal;
    surface = rest * size;
    cover = garments;
    if (max_angle == 0) {
        gl_Position = vec4(in_camera, 1);
        gl_ClipDistance[0] = 1;
        return;
    }
    float planar = max(length(in_camera.xy), 1e-6);
    float angle = atan(planar, in_camera.z);
    // Past the circle's edge the polynomial may fold back, so carry on in a straight line.
    float a = min(angle, max_angle), s = a * a;
    float radius = a * (1 + dot(distortion, vec4(s, s * s, s * s * s, s * s * s * s))) + angle - a;
    vec2 pixel = in_camera.xy / planar * radius * intrinsics.xy + intrinsics.zw;
    // w = distance makes interpolation nearly perspective-correct.
    float range = length(in_camera);
    gl_Position = vec4(pixel, 0.99 - 0.02 / (range + 0.01), 1) * range;
    gl_ClipDistance[0] = max_angle + 0.15 - angle;
}
