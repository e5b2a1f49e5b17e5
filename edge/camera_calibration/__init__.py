"""Solvers that measure a camera's lens, and its mount on a headset."""
