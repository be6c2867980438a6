"""Augmentation for fine-tuning. One draw serves every frame of a view, and nothing is flipped."""

import numpy as np
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

SMALLEST_AREA = 0.5
JITTER = 0.3


def augment(view: Tensor, rng: np.random.Generator) -> Tensor:
    """A random crop and colour change: uint8 (frames, height, width, 3), in and out."""
    _, height, width, _ = view.shape
    area, aspect = rng.uniform(SMALLEST_AREA, 1), np.exp(rng.uniform(-0.2, 0.2))
    rows, columns = round(height * min(1, np.sqrt(area / aspect))), round(width * min(1, np.sqrt(area * aspect)))
    top, left = int(rng.integers(height - rows + 1)), int(rng.integers(width - columns + 1))
    frames = transforms.resized_crop(view.permute(0, 3, 1, 2), top, left, rows, columns, [height, width])
    brightness, contrast, saturation = rng.uniform(1 - JITTER, 1 + JITTER, 3).tolist()
    # One tall picture, as contrast turns about the picture's mean, which must not change from frame to frame.
    strip = frames.transpose(0, 1).reshape(3, -1, width)
    strip = transforms.adjust_contrast(transforms.adjust_brightness(strip, brightness), contrast)
    return transforms.adjust_saturation(strip, saturation).reshape(3, -1, height, width).permute(1, 2, 3, 0)
