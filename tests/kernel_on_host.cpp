// The kernel's per-pixel function, in a loop, with the kernel's own arguments.
#include "../edge/imaging/preprocess.h"

extern "C" void preprocess(const uint8_t* pixels, const float* coordinates, uint8_t* view,
                           int width, int height, int pixel_format, int downscale_factor,
                           int view_width, int view_height) {
    const Source source = {pixels, width, height, pixel_format, downscale_factor};
    for (int y = 0; y < view_height; ++y)
        for (int x = 0; x < view_width; ++x)
            sample_pixel(source, coordinates, view, view_width, x, y);
}
