"""Decoding clips, and the timm backbone that turns their frames into features."""
