"""A manifest with a header: CSV, TSV or Parquet."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from rtw_tasks.datasets.listing import VIDEO_SUFFIXES, Source, read_table, read_text
from rtw_tasks.datasets.manifest import Manifest
from rtw_tasks.datasets.rows import Row, to_manifest
from rtw_tasks.errors import RTWError, first_line
from rtw_tasks.settings.schema import DataSettings

# Within a column's names, the earlier is preferred.
COLUMNS = {
    "video": ("video", "videopath", "path", "filepath", "file", "filename", "clip"),
    "label": ("label", "class", "classname", "category"),
    "split": ("split", "subset"),
    "group": ("group", "groupid"),
}
HEADER_WITHIN = 50


def read(source: Source, settings: DataSettings) -> Manifest | None:
    names = [n for n in source.names if source.is_file or re.fullmatch(r"manifest\.(csv|tsv|txt|parquet)", n.lower())]
    if not names:
        return None
    if len(names) > 1:
        raise RTWError(f"{source.folder} holds both {names[0]} and {names[1]}; give the one to use as DATA")
    location = f"{source.folder}/{names[0]}"
    if location.lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
        raise RTWError(f"{location}: save the sheet as CSV")
    if location.lower().endswith(VIDEO_SUFFIXES):
        raise RTWError(f"{location} is one clip; DATA is a folder or a manifest")
    records = _parquet_records(location) if location.lower().endswith(".parquet") else _text_records(location)
    return to_manifest("manifest", source.folder, _rows(location, records))


def _plain(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).lower() for cell in cells]


def header_size(cells: Sequence[str]) -> int:
    """How many of our columns a row names; 0 without the video's."""
    plain = _plain(cells)
    named = [column for column, names in COLUMNS.items() if any(name in plain for name in names)]
    return len(named) if "video" in named else 0


def _parquet_records(location: str) -> Iterator[tuple[int, Sequence[str]]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(pa.BufferReader(read_table(location)))
    except (pa.ArrowException, OSError) as error:
        raise RTWError(f"{location}: not a Parquet file: {first_line(error)}") from None
    yield 0, table.column_names
    for number, cells in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        # pandas turns whole numbers into floats as soon as one is missing.
        whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
        yield number, ["" if cell is None or cell != cell else str(cell) for cell in whole]


def _text_records(location: str) -> Iterator[tuple[int, Sequence[str]]]:
    """From the header on. The header is the row, and the separator, that names most of our columns."""
    text = io.StringIO(read_text(location), newline=None)
    top = list(islice(text, HEADER_WITHIN))
    sizes = {
        (skip, separator): header_size(line.split(separator)) for skip, line in enumerate(top) for separator in ",;\t|"
    }
    skip, separator = max(sizes, key=sizes.__getitem__, default=(0, ","))
    text.seek(0)
    reader = csv.reader(islice(text, skip, None), delimiter=separator, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, skip + 1):
            if any("\n" in cell and separator in cell and cell.endswith("\n") for cell in cells):
                raise RTWError(f"{location}, row {number}: a quotation mark is never closed")
            yield number, cells
    except csv.Error as error:
        raise RTWError(f"{location}, row {skip + reader.line_num}: {error}; is a quotation mark left open?") from None


def _rows(location: str, records: Iterator[tuple[int, Sequence[str]]]) -> Iterator[Row]:
    _, header = next(records, (0, ()))
    if not header_size(header):
        raise RTWError(f"{location}: no header row names the columns 'video' and 'label'")
    plain = _plain(header)
    positions = {}
    for column, names in COLUMNS.items():
        if name := next((name for name in names if name in plain), None):
            if plain.count(name) > 1:
                raise RTWError(f"{location}: two columns are called {name!r}")
            positions[column] = plain.index(name)
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    for number, cells in records:
        where = f"{location}, row {number}"
        values = {column: cells[index] for column, index in positions.items() if index < len(cells)}
        if any(cell.strip() for cell in cells[len(header) :]):
            raise RTWError(f"{where}: {len(cells)} cells under {width} headings; quote text that holds the separator")
        if any("\n" in value.strip() for value in values.values()):
            raise RTWError(f"{where}: a cell runs over several lines; is a quotation mark left open?")
        if any(value.strip() for value in values.values()) and list(cells) != list(header):
            yield Row(where, **{"video": ""} | values)
