"""TensorFlow Addons' functions, run by the daemon.

import opwell.tf as tfa

turned = tfa.image.rotate(images, 0.5, "bilinear")
"""

from opwell._bridge import pipeline as _shared
from opwell.tf import image, signal
from opwell.tf._bind import bind as _bind

pipeline = _bind(_shared.pipeline, __name__)

__all__ = ["image", "pipeline", "signal"]
