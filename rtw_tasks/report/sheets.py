"""Tables as files: CSV for a spreadsheet, and Parquet."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO, StringIO

import pyarrow as pa
import pyarrow.parquet as pq

from rtw_tasks.text import escape_formula


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With a byte order mark, without which Excel misreads names that are not ASCII. None is an empty cell."""
    writer = csv.writer(text := StringIO())
    for row in (header, *rows):
        writer.writerow(escape_formula(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def to_file(name: str, columns: Mapping[str, pa.DataType], rows: Sequence[Mapping[str, object]]) -> bytes:
    """As CSV or as Parquet, whichever the file's name asks for. A row may lack some cells."""
    if name.lower().endswith(".csv"):
        return to_csv(list(columns), ([row.get(column) for column in columns] for row in rows))
    records = [{column: _as_unicode(cell) for column, cell in row.items()} for row in rows]
    pq.write_table(pa.Table.from_pylist(records, pa.schema(columns)), content := BytesIO())
    return content.getvalue()


def _as_unicode(cell: object) -> object:
    """A file's name need not be valid Unicode, and Parquet's text must."""
    return cell.encode(errors="backslashreplace").decode() if isinstance(cell, str) else cell
