"""Skeleton, lenses and views: plain NumPy that the rest of the package builds on."""
