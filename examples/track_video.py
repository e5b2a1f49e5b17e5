"""Print the wearer's left ankle in each frame of a video, and save the last frame's drawing.

Usage: python examples/track_video.py VIDEO_OR_CAMERA OUTPUT.png
"""

import sys

import cv2

import edge

source, output_path = sys.argv[1:]
ankle = edge.JOINTS.index("LeftFoot")
painter = edge.ResultPainter()

with edge.Tracker() as tracker:
    for result in tracker.stream_results(source, frame_limit=30):
        if result.world:
            x, y, z = result.world.joints[ankle]
            print(f"{result.time:.2f} s: {x:.3f} {y:.3f} {z:.3f}")

cv2.imwrite(output_path, painter.draw(result))
