"""The errors that users see. Each message is one line that names the cause."""


class RTWError(Exception):
    """Something that the user can put right: a setting, a path, a file."""


class BadVideoError(RTWError):
    """The clip cannot be decoded. It is recorded as failed and the run goes on."""


class DecoderFailedError(BadVideoError):
    """The decoder crashed, hung or ran out of memory. The clip may be sound, so the next run tries it again."""


class TimeRangeError(BadVideoError):
    """The clip does not hold the time range that is asked of it."""


class VideoWarning(UserWarning):
    """A clip was read, but not all of it: a damaged frame was skipped, for example."""


class StorageError(RTWError):
    """A disk or the network failed. It says nothing about the video being read."""


class DamagedError(RTWError):
    """Stored work is missing or corrupt, and can be rebuilt."""


def clip_failures(forgiving: bool) -> tuple[type[Exception], ...]:
    """The errors that cost only their own clip: a bad video and, where `forgiving`, a file that cannot be fetched."""
    return (BadVideoError, StorageError, FileNotFoundError) if forgiving else (BadVideoError,)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
