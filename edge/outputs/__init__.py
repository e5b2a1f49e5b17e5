"""Sinks: the files, network senders and preview that results go to."""
