"""A model put to clips and recordings: `classify`, `explain`, `detect` and `predict`."""
