"""Errors, file handling and other utilities that every package uses."""
