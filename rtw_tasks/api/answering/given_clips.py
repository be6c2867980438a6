"""What `rtw classify` was given: videos and folders of them, or one labelled data set."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rtw_tasks import files
from rtw_tasks.api.models.description import Description
from rtw_tasks.clips import Clip
from rtw_tasks.datasets import label_files
from rtw_tasks.datasets.listing import clips_in, list_files
from rtw_tasks.datasets.loading import load_manifest
from rtw_tasks.datasets.manifest import examples
from rtw_tasks.errors import RTWError
from rtw_tasks.settings.schema import Settings
from rtw_tasks.video.reader import clip_location


class GivenClips(NamedTuple):
    """Either `videos` or `data`."""

    videos: Sequence[str] = ()
    data: str | None = None
    note: str | None = None
    """Why a folder's labels are not used."""


def read_given(arguments: list[str], about: Description, settings: Settings) -> GivenClips:
    """A manifest is DATA, and so is a folder that is given alone and has a label that is one of the model's classes."""
    if manifests := [argument for argument in arguments if argument.lower().endswith(label_files.FORMATS)]:
        if len(arguments) > 1:
            raise RTWError(f"{files.redacted(manifests[0])} is no video; give a manifest by itself")
        return GivenClips(data=manifests[0])
    videos = [video for argument in arguments for video in _clips_within(argument)]
    folder = f"{arguments[0].rstrip('/')}/"
    holds_clips = videos[0].startswith(folder) and videos[0] != arguments[0]
    if len(arguments) == 1 and holds_clips:
        return _read_folder(arguments[0], videos, about, settings)
    return GivenClips(videos)


def clip_of(video: str) -> Clip | None:
    """None where it is not found. A link to a file keeps its own name, as in a data set."""
    with suppress(RTWError, FileNotFoundError):
        location = clip_location(video)
        is_local_file = not (files.is_url(location) or location.endswith("/"))
        return Clip(files.absolute(video, keep_link=True) if is_local_file else location)
    return None


def _clips_within(video: str) -> list[str]:
    """Those in a folder. Anything else stands for itself, so that what is wrong with it becomes its own answer."""
    with suppress(RTWError, FileNotFoundError):
        if (location := clip_location(video)).endswith("/"):
            names = sorted(name.rstrip("/") for name in clips_in(list_files(location.rstrip("/"))))
            return [f"{video.rstrip('/')}/{name}".rstrip("/") for name in names] or [video]
    return [video]


def _read_folder(folder: str, videos: list[str], about: Description, settings: Settings) -> GivenClips:
    try:
        _, manifest = load_manifest(folder, settings)
    except RTWError as error:
        return GivenClips(videos, note=f"Every clip is answered, and no labels are used: {error}")
    labels = {entry.label for entry in manifest.entries if entry.label}
    if labels.isdisjoint(about.classes):
        note = f"No accuracy is measured, as the model has none of the classes {examples(labels)}." if labels else None
        return GivenClips(videos, note=note)
    return GivenClips(data=folder)
