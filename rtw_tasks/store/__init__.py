"""Parquet schemas, content keys and atomic writes, on any fsspec filesystem."""
