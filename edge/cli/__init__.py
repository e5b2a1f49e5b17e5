"""The terminal interface that the commands share."""
