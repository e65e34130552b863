"""Each op's step builder, public function and gradient rules, side by side.

Importing a module registers what it defines. An op without a builder of its own gets the plain one.
"""

from opwell._builders import BUILDERS, plain_builder
from opwell._ops import (  # noqa: F401
    color,
    filters,
    fourier,
    frames,
    grid_warps,
    image_utils,
    masks,
    matrices,
    pixels,
    sampling,
    splines,
    warps,
    windows,
)
from opwell._schemas import SCHEMAS

for _name in SCHEMAS:
    if _name not in BUILDERS:
        plain_builder(_name)
