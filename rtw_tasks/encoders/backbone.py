"""The paper's encoder: an image model from timm, which gives one vector for each frame."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rtw_tasks.compute import Compute
from rtw_tasks.encoders.base import FrameEncoder, Network, Weights
from rtw_tasks.recordings import STEP_RATE
from rtw_tasks.settings.sections import VideoSettings
from rtw_tasks.settings.values import Count


def _divides_the_steps(rate: int) -> int:
    if STEP_RATE % rate:
        raise ValueError("must be 1, 2 or 4")
    return rate


class Backbone(FrameEncoder):
    weights_setting = "checkpoint"

    name: str = "vit_base_patch16_224.augreg_in21k"
    """A timm model that gives one vector for a picture."""
    checkpoint: str | None = None
    """A safetensors file (path or URL) to use in place of the pretrained weights."""
    image_size: Annotated[Count, Field(le=1024)] | None = None
    """Side of the model's input; by default the size that the weights were trained at."""
    recording_rate: Annotated[Count, AfterValidator(_divides_the_steps)] = STEP_RATE
    """Frames that it looks at in each second of a long recording: 1, 2 or 4."""

    def find_weights(self) -> Weights:
        from rtw_tasks.encoders.weights import find_timm_weights

        return find_timm_weights(self.name, self.checkpoint)

    def read_weights(self) -> bytes:
        from rtw_tasks.encoders.weights import read_timm_weights

        assert self.weights
        return read_timm_weights(self.name, self.weights)

    def weights_to_embed(self) -> bytes | None:
        return self.read_weights() if self.weights and (self.weights.location or self.weights.content) else None

    def recipe(self, video: VideoSettings, precision: str) -> dict[str, Any]:
        recipe = super().recipe(video, precision)
        rate = recipe.pop("recording_rate")  # It is the rate of distinct steps, and nothing to clips.
        return recipe | ({"steps_a_second": rate} if self.on_grid else {"max_frames": video.max_frames})

    def load_on_grid(self, video: VideoSettings, compute: Compute) -> Network:
        from rtw_tasks.encoders.networks.windows import InWindows

        return InWindows(self.load(video, compute), window=STEP_RATE, stride=STEP_RATE // self.recording_rate)

    def load(self, video: VideoSettings, compute: Compute) -> Network:
        from rtw_tasks.encoders.networks.embedding import Embedder
        from rtw_tasks.encoders.networks.timm_model import TimmModel

        return Embedder(TimmModel(self.read_weights(), self.name, self.image_size), video, compute, self.section)
