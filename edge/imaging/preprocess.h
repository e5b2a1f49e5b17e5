// One pixel of the view from a raw frame: colour conversion, lens remap and anti-aliasing.
// It compiles for the host as well, where the tests compare it with preprocess.py.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define PER_PIXEL __host__ __device__ inline
#else
#define PER_PIXEL inline
#endif

enum PixelFormat { BGR, GREY, YUYV, NV12 };

// The region of interest of a frame, tightly packed.
struct Source {
    const uint8_t* pixels;
    int width, height, pixel_format;
    int downscale_factor;  // side of the box filter
};

struct Colour {
    float b, g, r;
};

PER_PIXEL void accumulate(Colour& sum, Colour colour, float weight) {
    sum.b += weight * colour.b;
    sum.g += weight * colour.g;
    sum.r += weight * colour.r;
}

PER_PIXEL float clamp_byte(float value) { return fminf(fmaxf(value, 0.f), 255.f); }

// BT.601, limited range.
PER_PIXEL Colour from_yuv(int y, int u, int v) {
    const float luma = 1.164f * fmaxf(y - 16.f, 0.f), blue = u - 128.f, red = v - 128.f;
    return {clamp_byte(luma + 2.018f * blue), clamp_byte(luma - 0.391f * blue - 0.813f * red),
            clamp_byte(luma + 1.596f * red)};
}

PER_PIXEL Colour read_pixel(const Source& source, int x, int y) {
    const uint8_t* p = source.pixels;
    const int index = y * source.width + x;
    switch (source.pixel_format) {
        case GREY:
            return {float(p[index]), float(p[index]), float(p[index])};
        case YUYV:
            return from_yuv(p[2 * index], p[2 * (index & ~1) + 1], p[2 * (index & ~1) + 3]);
        case NV12: {
            const uint8_t* chroma = p + (source.height + y / 2) * source.width + (x & ~1);
            return from_yuv(p[index], chroma[0], chroma[1]);
        }
        default:
            return {float(p[3 * index]), float(p[3 * index + 1]), float(p[3 * index + 2])};
    }
}

// Accumulates one pixel of the downscaled source. Pixels outside it are black.
PER_PIXEL void add_box(Colour& sum, const Source& source, int x, int y, float weight) {
    const int side = source.downscale_factor;
    if (x < 0 || y < 0 || (x + 1) * side > source.width || (y + 1) * side > source.height) return;
    for (int row = y * side; row < (y + 1) * side; ++row)
        for (int column = x * side; column < (x + 1) * side; ++column)
            accumulate(sum, read_pixel(source, column, row), weight / (side * side));
}

// `coordinates` holds (x, y) for 2×2 bilinear samples in each pixel of the view.
PER_PIXEL void sample_pixel(const Source& source, const float* coordinates, uint8_t* view,
                            int view_width, int x, int y) {
    Colour sum = {0.f, 0.f, 0.f};
    for (int sample = 0; sample < 4; ++sample) {
        const int row = 2 * y + sample / 2, column = 2 * x + sample % 2;
        const float* point = coordinates + 2 * (row * 2 * view_width + column);
        const int left = int(floorf(point[0])), top = int(floorf(point[1]));
        const float right = point[0] - left, below = point[1] - top;
        add_box(sum, source, left, top, (1 - right) * (1 - below));
        add_box(sum, source, left + 1, top, right * (1 - below));
        add_box(sum, source, left, top + 1, (1 - right) * below);
        add_box(sum, source, left + 1, top + 1, right * below);
    }
    uint8_t* out = view + 3 * (y * view_width + x);
    // OpenCV rounds halves up when it averages four bytes, which is an eighth too high on average.
    out[0] = uint8_t(sum.b / 4 + 0.625f);
    out[1] = uint8_t(sum.g / 4 + 0.625f);
    out[2] = uint8_t(sum.r / 4 + 0.625f);
}
