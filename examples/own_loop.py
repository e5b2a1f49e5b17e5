"""Track inside an application's own loop, which supplies each image and headset pose.

Usage: python examples/own_loop.py VIDEO LENS_FILE HEADSET.jsonl
"""

import json
import sys

import cv2

import edge

video_path, lens_path, headset_path = sys.argv[1:]
capture = cv2.VideoCapture(video_path)
hips = edge.BONE_NAMES.index("Hips")

with edge.Tracker(lens=lens_path) as tracker, open(headset_path) as headset_lines:
    for sample in map(json.loads, headset_lines):  # one for each frame
        is_read, image = capture.read()
        if not is_read:
            break
        headset_pose = edge.HeadsetPose.from_unity(sample["position"], sample["rotation"])
        result = tracker.process_frame(image, sample["time"], headset_pose)
        if result.world:
            print(result.frame_index, *result.world.neck, *result.world.bone_rotations[hips])
