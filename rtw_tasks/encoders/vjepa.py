"""V-JEPA 2, a video model from `transformers`. It sees all of a clip's frames together."""

from typing import Annotated, Any

from pydantic import Field

from rtw_tasks.compute import Compute
from rtw_tasks.encoders.base import FrameEncoder, Network, Weights
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.settings.values import Count
from rtw_tasks.streams import Stream


class VJepa(FrameEncoder):
    weights_setting = "checkpoint"

    name: str = "facebook/vjepa2-vitl-fpc16-256-ssv2"
    """A V-JEPA 2 model on the Hugging Face hub."""
    checkpoint: str | None = None
    """A folder with `config.json` and `model.safetensors`, to use in place of the hub's."""
    image_size: Annotated[Count, Field(le=1024, multiple_of=16)] = 208
    """Side of the pictures. Time grows a little faster than its square."""
    recording_size: Annotated[Count, Field(le=1024, multiple_of=16)] = 128
    """The same for long recordings, which have many more frames."""
    frames: Annotated[Count, Field(le=128, multiple_of=2)] = 16
    """Frames taken from a clip, evenly spaced. Two make a step."""

    def streams(self) -> tuple[Stream, ...]:
        return (
            Stream("vjepa", prior=0.7, steps=8, supervised=True),
            Stream("vjepa_late", prior=0.1, steps=8),
            Stream("vjepa_middle", prior=0.1, steps=8),
        )

    def find_weights(self) -> Weights:
        from rtw_tasks.encoders.vjepa_weights import find_weights

        return find_weights(self.name, self.checkpoint)

    def recipe(self, video: VideoSettings, precision: str) -> dict[str, Any]:
        recipe = super().recipe(video, precision)
        del recipe["image_size" if self.on_grid else "recording_size"]
        return recipe

    def load_on_grid(self, video: VideoSettings, compute: Compute) -> Network:
        from rtw_tasks.encoders.networks.windows import InWindows

        return InWindows(self.load(video, compute), self.frames)

    def load(self, video: VideoSettings, compute: Compute) -> Network:
        from rtw_tasks.encoders.networks.vjepa import VJepaNetwork
        from rtw_tasks.encoders.vjepa_weights import folder_of

        assert self.weights
        size = self.recording_size if self.on_grid else self.image_size
        return VJepaNetwork(folder_of(self.name, self.weights), size, self.frames, video.crop, compute)
