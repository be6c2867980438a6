"""Clips to streams: one decode for all encoders, running ahead of their networks."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rtw_tasks import files
from rtw_tasks.arrays import Array
from rtw_tasks.clips import Clip
from rtw_tasks.compute import Compute
from rtw_tasks.encoders.base import Encoder, FileEncoder, FrameEncoder, Network, Steps
from rtw_tasks.errors import BadVideoError, DecoderFailedError, clip_failures, first_line
from rtw_tasks.hashing import digest_bytes
from rtw_tasks.recordings import FRAMES_A_STEP, STEP_RATE
from rtw_tasks.sequences import checked_sequence, to_float32
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.video.frames import Decoded, FrameRequest, FrameSize, Sample
from rtw_tasks.video.images import from_array
from rtw_tasks.video.reader import DecoderPool

MOST_DECODERS = 32
LONGEST_ON_GRID = 120
"""Seconds."""
MAX_FILE_BYTES = 1 << 30

Source = Clip | Array
"""A clip, or its frames as uint8 (N, height, width, 3)."""


class Encoded(NamedTuple):
    streams: dict[str, Steps]
    contents: dict[str, str]
    """By stream, a digest of what was encoded. Exact copies share it, while their features may differ in a last bit."""
    notes: tuple[str, ...] = ()
    """The decoder's."""
    duration: float | None = None
    """Of the whole file, in seconds."""


Outcome = Encoded | Exception
"""The exception says why a clip could not be read."""


class Extractor:
    """`cores` are for decoding. A clip whose file cannot be fetched ends the extraction, unless it is `forgiving`."""

    def __init__(
        self, encoders: Sequence[Encoder], video: VideoSettings, compute: Compute, cores: int, forgiving: bool = False
    ) -> None:
        self._encoders = {encoder.section: encoder for encoder in encoders}
        self._video, self._compute, self._cores = video, compute, cores
        self._failures = clip_failures(forgiving)
        self._networks: dict[str, Network] = {}
        # A CPU waits for its networks, so few decoders with threads; an accelerator waits for frames, so many.
        processes = min(cores, 2 if compute.device == "cpu" else MOST_DECODERS)
        self._pool = DecoderPool(processes, video.timeout, self._failures)

    def extract(self, sources: Sequence[Source], names: Sequence[str] = ()) -> Iterator[Outcome]:
        """For each source in order, with the named encoders or else with all."""
        encoders = [self._encoders[name] for name in names or self._encoders]
        if isinstance(encoders[0], FileEncoder):
            return (self._parse(encoders[0], source) for source in sources)
        networks = [self._network(encoder) for encoder in encoders]
        outcomes = _encode(networks, self._decode(sources, networks, encoders[0].on_grid))
        return map(_with_grid_times, outcomes, sources) if encoders[0].on_grid else outcomes

    def close(self) -> None:
        self._pool.close()

    def _network(self, encoder: Encoder) -> Network:
        assert isinstance(encoder, FrameEncoder)
        if encoder.section not in self._networks:
            load = encoder.load_on_grid if encoder.on_grid else encoder.load
            self._networks[encoder.section] = load(self._video, self._compute)
            if not isinstance(self._networks[encoder.section].frame_size, FrameSize):
                raise TypeError(f"the frame_size of the encoder {encoder.section} must be a FrameSize")
        return self._networks[encoder.section]

    def _decode(
        self, sources: Sequence[Source], networks: Sequence[Network], on_grid: bool
    ) -> Iterator[Decoded | Exception]:
        sizes = tuple(network.frame_size for network in networks)
        request = FrameRequest(sizes, self._video.fps, self._video.decoder, threads=min(self._cores, 8))
        if on_grid:
            request = request._replace(fps=None, rate=STEP_RATE * FRAMES_A_STEP)
        clips = (source for source in sources if isinstance(source, Clip))
        if on_grid:  # Every frame of a grid is kept, so a long clip has to come in pieces.
            clips = (clip._replace(end=min(clip.end or np.inf, (clip.start or 0) + LONGEST_ON_GRID)) for clip in clips)
        decoded = self._pool.read((clip.location, request._replace(start=clip.start, end=clip.end)) for clip in clips)
        for source in sources:
            if isinstance(source, Clip):
                clip = next(decoded)
                is_empty = not isinstance(clip, Exception) and not len(clip.frames)
                yield BadVideoError("the time range is shorter than a step") if is_empty else clip
            elif on_grid:
                yield BadVideoError("the model was fitted on time ranges, and an array of frames has no clock")
            else:
                yield from_array(source, request)

    def _parse(self, encoder: FileEncoder, source: Source) -> Outcome:
        try:
            if not isinstance(source, Clip) or not source.location.lower().endswith(encoder.suffixes):
                raise BadVideoError(f"the model was fitted on {encoder.suffixes[0]} files, and this is not one")
            if source.has_range:
                raise BadVideoError(f"a {encoder.suffixes[0]} file has no clock, so no time in it can be found")
            if files.attempt(source.location, lambda fs, path: fs.size(path)) > MAX_FILE_BYTES:
                raise BadVideoError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GB")
            streams = _parsed(encoder, files.read_bytes(source.location))
            # By value, as a copy may have been saved in another precision.
            contents = {
                name: digest_bytes(steps.values.astype(np.float32).tobytes()) for name, steps in streams.items()
            }
            return Encoded(streams, contents)
        except self._failures as error:
            return error


def _with_grid_times(outcome: Outcome, source: Source) -> Outcome:
    if isinstance(outcome, Encoded) and isinstance(source, Clip):
        if min(source.end or np.inf, outcome.duration or 0) - (source.start or 0) > LONGEST_ON_GRID:
            return BadVideoError(
                f"over the limit of {LONGEST_ON_GRID} s for one action; `rtw detect` finds those in it"
            )
        for name, (values, _) in outcome.streams.items():
            outcome.streams[name] = Steps(values, (source.start or 0) + (np.arange(len(values)) + 0.5) / STEP_RATE)
    return outcome


def _parsed(encoder: FileEncoder, data: bytes) -> dict[str, Steps]:
    streams = {}
    try:
        for name, (values, times) in encoder.parse(data).items():
            sequence = checked_sequence(values, "the array")
            stored = sequence if sequence.dtype == np.float16 else to_float32(sequence, "the array")
            streams[name] = Steps(np.ascontiguousarray(stored), times)
    except ValueError as error:
        raise BadVideoError(first_line(error)) from None
    except MemoryError as error:  # The machine may be at fault, so the next run tries again.
        raise DecoderFailedError(f"the array does not fit into memory: {first_line(error)}") from None
    return streams


def _encode(networks: Sequence[Network], clips: Iterable[Decoded | Exception]) -> Iterator[Outcome]:
    """Each network draws clips at its own pace, and a clip's frames are let go once all have had them."""
    # In order, the failures and, of the clips that still lack their streams, what is known and each network's content.
    waiting: deque[Exception | tuple[Encoded, list[str]]] = deque()
    queues: list[deque[Sample]] = [deque() for _ in networks]
    clips = iter(clips)

    def decode_next() -> bool:
        for clip in clips:
            if isinstance(clip, Exception):
                waiting.append(clip)
                continue
            waiting.append(
                (Encoded({}, {}, clip.notes, clip.duration), [_content(sample.frames) for sample in clip.samples])
            )
            for queue, sample in zip(queues, clip.samples, strict=True):
                queue.append(sample)
            return True
        return False

    def samples(queue: deque[Sample]) -> Iterator[Sample]:
        while queue or decode_next():
            yield queue.popleft()

    encodings = [network.encode(samples(queue)) for network, queue in zip(networks, queues, strict=True)]
    for results in zip(*encodings, strict=True):
        while isinstance(outcome := waiting.popleft(), Exception):
            yield outcome
        encoded, contents = outcome
        for streams, content in zip(results, contents, strict=True):
            encoded.streams.update(streams)
            encoded.contents.update(dict.fromkeys(streams, content))
        yield encoded
    yield from (failure for failure in waiting if isinstance(failure, Exception))


def _content(frames: Array) -> str:
    """Every fourth row is enough to tell clips apart, and keeps the hashing from holding up a GPU."""
    return digest_bytes(np.ascontiguousarray(frames[:, ::4]).tobytes())
