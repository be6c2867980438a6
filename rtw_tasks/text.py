"""Text as people's editors and spreadsheets save it."""

from charset_normalizer import from_bytes

from rtw_tasks.errors import RTWError


def decode_text(data: bytes, source: object) -> str:
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise RTWError(f"{source}: not a text file; save it as UTF-8")
    return str(text)
