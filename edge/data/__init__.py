"""Labelled frames: the xR-EgoPose reader and cache, and a renderer that writes that layout."""
