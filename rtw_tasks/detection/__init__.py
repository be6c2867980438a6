"""Finding events in recordings, on arrays alone.

Each step is described by the means of its streams over spans of time around it. Kernel ridge regression turns that
into a score for each class, and `decoding` turns the scores into events.
"""

VERSION = 4
"""Part of the key of stored detections. Raise it when the same recordings come to give other events."""
