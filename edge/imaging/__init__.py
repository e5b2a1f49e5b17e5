"""Frames, pixel formats, image files and preprocessing on the CPU and the GPU."""
