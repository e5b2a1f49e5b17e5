"""Sources of frames and of headset poses."""
