"""Typed settings, and reading them from presets, files and `--set`."""
