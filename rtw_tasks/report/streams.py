"""What each stream contributed to a method that reads several."""

from collections.abc import Sequence

from rtw_tasks.methods.base import StreamShare
from rtw_tasks.report.table import Table


def stream_table(shares: Sequence[StreamShare], title: str = "") -> Table:
    rows = [[stream, f"{share:.0f}%", "" if alone is None else f"{alone:.0f}%"] for stream, share, alone in shares]
    caption = (
        "Each weight starts at a usual value, and moves only as far as held-out references give reason to. "
        "Alone is a stream's accuracy on them by itself."
    )
    return Table("streams", title, ["Stream", "Weight", "Alone"], rows, caption)
