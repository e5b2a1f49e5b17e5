"""Synthetic headset wearers. The world is in metres with y up; a body at rest faces +z."""
