"""TensorFlow Addons' functions, run by the daemon.

import opwell.tf as tfa

turned = tfa.image.rotate(images, 0.5, "bilinear")
"""

from opwell.tf import image, signal

__all__ = ["image", "signal"]
