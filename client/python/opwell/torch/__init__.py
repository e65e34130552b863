"""TensorFlow Addons' functions on PyTorch's CPU tensors, with autograd.

import opwell.torch

turned = opwell.torch.image.rotate(images, 0.5, "bilinear")
"""

from opwell.torch import image, signal

__all__ = ["image", "signal"]
