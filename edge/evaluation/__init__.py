"""Reference inference, accuracy metrics and contact sheets."""
