#version 330

uniform sampler2DArray textures;
uniform sampler2DShadow shadows;
uniform vec4 materials[10];  // pairs: the bare surface, then four garments
uniform vec3 to_lamp, lamp_colour, to_fill, fill_colour, ambient;
uniform vec2 wrinkles;       // texture layer and strength
uniform float is_body;

in vec3 in_camera, in_lamp, surface, facing, local_facing;
in vec4 cover;
layout(location = 0) out vec4 colour;
layout(location = 1) out vec2 labels;

void main() {
    vec4 first = materials[0], second = materials[1];
    float creased = 0.25;
    for (int garment = 0; garment < 4; garment++)
        if (cover[garment] > 0) {
            first = materials[2 * garment + 2];
            second = materials[2 * garment + 3];
            creased = 1;
        }

    vec3 side = abs(local_facing);
    vec2 uv = side.y > max(side.x, side.z) ? surface.xz : side.x > side.z ? surface.zy : surface.xy;
    if (is_body > 0) uv = surface.xy + surface.z * vec2(0.3, -0.6);
    vec3 albedo = mix(first.rgb, second.rgb, texture(textures, vec3(uv * second.a, first.a)).rgb);
    vec3 bump = textureLod(textures, vec3(uv * (0.15 + is_body * vec2(1.6, 0.9)), wrinkles.x), 0).rgb - 0.5;
    vec3 n = normalize(normalize(facing) + bump * wrinkles.y * creased);

    float lit = texture(shadows, in_lamp - vec3(0, 0, 0.004));
    if (max(abs(in_lamp.x - 0.5), abs(in_lamp.y - 0.5)) > 0.5) lit = 1;
    vec3 light = ambient * (0.75 + 0.25 * n.y + bump.x * 0.6)
        + lamp_colour * lit * max(dot(n, to_lamp), 0)
        + fill_colour * max(dot(n, to_fill) * 0.7 + 0.3, 0);
    // The constant is sheen, which shows the folds of black cloth.
    colour = vec4(sqrt((albedo * albedo + 0.003) * light), 1);
    labels = vec2(pow(length(in_camera) / 10, 1 / 2.2), is_body);  // xR-EgoPose's depth code
}
