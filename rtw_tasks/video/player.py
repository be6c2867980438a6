"""Running the codec over chosen rows of a timeline."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice

import av

from rtw_tasks.video.container import Container, blames_content
from rtw_tasks.video.timeline import Timeline, is_visible

LARGE_FRAME = 1280 * 720
SHORT_GAP_BYTES = 256 << 10
"""Reading through this much costs no more than a seek."""
RESYNC_BYTES = 64 << 10
"""A seek to a byte lands this far early, as the first packet after it may be incomplete."""

_PICTURE_PARAMETERS = {"h264": (0x1F, 8), "hevc": (0x7E, 34 << 1)}
"""Which bits of a unit's first byte give its type, and their value for a picture parameter set."""

Shown = tuple[int, av.VideoFrame]
"""A frame, and the row of its packet."""


class ShortcutFailedError(Exception):
    """The file did not behave as its index or its stamps promised, so more of it must be decoded."""


def send(stream: av.VideoStream, packet: av.Packet | None, row: int) -> list[Shown] | None:
    """The frames that are ready after a packet, or None if it is damaged. No packet gives the frames that remain."""
    if packet is not None:
        packet.pts = row  # The codec hands this on to the packet's frame, whenever that comes out.
    try:
        frames = stream.codec_context.decode(packet)
    except av.FFmpegError as error:
        if not blames_content(error):
            raise
        return None
    return [(row if frame.pts is None else frame.pts, frame) for frame in frames]


class Player:
    """It keeps its file open between requests, as opening a long MP4 parses the whole index."""

    def __init__(self, open_container: Callable[[], Container]) -> None:
        self.threads = 0
        self.damaged_rows: list[int] = []
        self._open_container = open_container
        self._container: Container | None = None
        self._asked_threads = 0
        self._is_unread = False
        self._can_seek = True
        self._reconfigured_at = -1
        """The position of the furthest packet that replaced the header's parameters. The codec never goes back."""

    def load(self, timeline: Timeline, threads: int) -> None:
        """Start a pass, whose calls of `play` must go forward."""
        self._timeline, self.damaged_rows = timeline, []
        self._next_row: int | None = None
        if self._container is None or threads != self._asked_threads or self._container.has_loaded_fragments:
            self._asked_threads = threads
            self._reopen()

    def play(self, rows: range, wanted: Collection[int] | None = None) -> Iterator[Shown]:
        """The rows' frames in the order of showing. One that is not `wanted` is left out if no other refers to it."""
        if self._timeline.packets["position"][rows.start] < self._reconfigured_at:
            self._reopen()
        self._move_to(rows.start)
        stream = self._opened.stream
        stream.codec_context.flush_buffers()
        self._is_unread, self._next_row = False, rows.stop
        for row, expected in zip(rows, self._identities(rows), strict=True):
            packet = next(self._packets, None)
            if packet is None or self._identity(packet) != expected:
                raise ShortcutFailedError
            if packet.is_keyframe and _holds_parameters(packet, self._opened.codec_name):
                self._reconfigured_at = packet.pos or -1
            stream.codec_context.skip_frame = "DEFAULT" if wanted is None or row in wanted else "NONREF"
            yield from self._send(packet, row)
        yield from self._send(None, rows[-1])

    def close(self) -> None:
        if self._container:
            self._container.close()
        self._container = None

    @property
    def _opened(self) -> Container:
        assert self._container
        return self._container

    def _reopen(self) -> None:
        self.close()
        self._container = self._open_container()
        stream = self._container.stream
        self.threads = self._asked_threads if stream.height * stream.width >= LARGE_FRAME else 1
        stream.thread_type, stream.thread_count = "AUTO", self.threads
        self._packets, self._is_unread = self._container.packets(), True
        self._reconfigured_at = -1

    def _send(self, packet: av.Packet | None, row: int) -> list[Shown]:
        shown = send(self._opened.stream, packet, row)
        if shown is None:
            self.damaged_rows.append(row)
        return shown or []

    def _identity(self, packet: av.Packet) -> tuple[int, bool]:
        """Enough to notice that a packet is not the one that the timeline lists."""
        return packet.size, is_visible(packet, self._opened.codec_name)

    def _identities(self, rows: range) -> list[tuple[int, bool]]:
        return self._timeline.packets[["size", "is_visible"]][rows.start : rows.stop].tolist()

    def _move_to(self, row: int) -> None:
        if self._next_row is None and self._timeline.from_start and row == 0:
            if not self._is_unread:
                self._reopen()
            return
        if self._next_row is not None:
            gap_bytes = self._timeline.packets["size"][self._next_row : row].sum()
            if gap_bytes <= SHORT_GAP_BYTES or not self._can_seek:
                for packet in islice(self._packets, row - self._next_row):
                    _pass_over(packet)
                return
        if self._can_seek and self._seek(row):
            return
        self._can_seek = False
        self._reopen()
        if not self._read_on_to(row, in_file_order=False):
            raise ShortcutFailedError

    def _seek(self, row: int) -> bool:
        container, target = self._opened, self._timeline.packets[row]
        in_bytes = container.is_broadcast or not container.has_clock
        if in_bytes:
            landings = [max(0, target["position"] - RESYNC_BYTES)]
        else:  # Some indices go by the time of decoding, in which the next keyframe may come first.
            landings = [target["stamp"], target["stamp"] - round(1 / container.time_base)]
        for landing in landings:
            if container.seek(int(landing), in_bytes=in_bytes):
                self._packets = container.packets()
                if self._read_on_to(row, in_file_order=True):
                    return True
        return False

    def _read_on_to(self, row: int, *, in_file_order: bool) -> bool:
        """Until the row's packet is the next one. With `in_file_order`, the search ends at any later packet."""
        position = self._timeline.packets[row]["position"]
        (expected,) = self._identities(range(row, row + 1))
        remaining = self._packets
        for packet in remaining:
            if packet.pos == position and self._identity(packet) == expected:
                self._packets = chain([packet], remaining)
                return True
            if in_file_order and (packet.pos or 0) > position:
                break
            _pass_over(packet)
        return False


def _pass_over(packet: av.Packet) -> None:
    if packet.has_sidedata("new_extradata"):  # The codec's settings change here, and are not repeated.
        raise ShortcutFailedError


def _holds_parameters(packet: av.Packet, codec_name: str) -> bool:
    """In MP4 and Matroska, where each unit follows its length. Broadcast streams repeat them at every keyframe."""
    if codec_name not in _PICTURE_PARAMETERS:
        return False
    (mask, wanted), data, start = _PICTURE_PARAMETERS[codec_name], bytes(packet), 0
    while start + 4 < len(data):
        if data[start + 4] & mask == wanted:
            return True
        start += 4 + int.from_bytes(data[start : start + 4])
    return False
