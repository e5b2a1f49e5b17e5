#include "preprocess.h"

extern "C" __global__ void preprocess(const uint8_t* pixels, const float* coordinates,
                                      uint8_t* view, int width, int height, int pixel_format,
                                      int downscale_factor, int view_width, int view_height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const Source source = {pixels, width, height, pixel_format, downscale_factor};
    if (x < view_width && y < view_height) sample_pixel(source, coordinates, view, view_width, x, y);
}
