"""Decoding clips, in child processes."""
