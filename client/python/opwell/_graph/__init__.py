"""Ops in stock TensorFlow, for graphs that are exported or compiled, and for small images.

Each *form* gives what the daemon's op of that name gives, and TensorFlow differentiates it.
`routes` chooses between a form and the daemon. Importing a module registers its forms.
"""

from opwell._graph import color, filters, masks, sampling, splines, warps  # noqa: F401
