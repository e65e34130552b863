"""TensorFlow Addons' functions on PyTorch's CPU tensors, with autograd.

import opwell.torch

turned = opwell.torch.image.rotate(images, 0.5, "bilinear")
"""

from opwell._bridge import pipeline as _shared
from opwell.torch import image, signal
from opwell.torch._bind import bind as _bind

pipeline = _bind(_shared.pipeline, __name__)

__all__ = ["image", "pipeline", "signal"]
