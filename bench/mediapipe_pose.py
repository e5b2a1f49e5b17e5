"""Runs MediaPipe Pose on a frame for each line of input, in its own Python, without our package."""

import sys

import cv2
import mediapipe
import numpy as np

with mediapipe.solutions.pose.Pose(min_detection_confidence=0.1, min_tracking_confidence=0) as pose:

    def detect_body(frame: np.ndarray) -> bool:
        return bool(pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).pose_landmarks)

    # Once it has a body it skips its detector, which is its quickest state. Time it in that one.
    frame = next(frame for frame in np.load(sys.argv[1]) if detect_body(frame))
    for _ in sys.stdin:
        print(detect_body(frame), flush=True)
