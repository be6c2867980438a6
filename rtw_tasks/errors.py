"""The errors that users see. Each message is one line that names the cause."""


class RTWError(Exception):
    """Something that the user can put right: a setting, a path, a file."""


class BadVideoError(RTWError):
    """The clip's content cannot be decoded. The clip is recorded as failed and the run goes on."""


class DecoderStalledError(BadVideoError):
    """The decoder made no progress on the clip within `video.timeout`."""


class StorageError(RTWError):
    """A disk or the network failed. It says nothing about the video being read."""


class DamagedError(RTWError):
    """Stored work is missing or corrupt, and can be rebuilt."""


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
