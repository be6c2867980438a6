"""Stable hashes: the store's content keys, and every "random" order."""

import hashlib
import json
import re


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def digest(*parts: object) -> str:
    """A name for any JSON-like values."""
    return digest_bytes(json.dumps(parts, sort_keys=True).encode())


def is_digest(name: str) -> bool:
    return re.fullmatch("[0-9a-f]{24}", name) is not None


def hash_int(*parts: str | int) -> int:
    """A uniform 63-bit integer."""
    text = "\0".join(map(str, parts))
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogateescape")).digest()[:8]) >> 1
