"""Logging set-up for commands and worker processes."""

import logging

import cv2


def configure_logging(handler: logging.Handler) -> None:
    """Send the package's messages to `handler` only."""
    logger = logging.getLogger("edge")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    disable_opencv_logging()


def disable_opencv_logging() -> None:
    """Our own errors name the cause. OpenCV 4 and 5 have this function in different modules."""
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
