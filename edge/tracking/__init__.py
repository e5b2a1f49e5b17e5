"""The tracker: from frames to camera-frame and world-space poses."""
