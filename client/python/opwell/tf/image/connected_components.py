"""Labelling connected components."""

from opwell._bridge.image import masks
from opwell.tf._bind import bind

connected_components = bind(masks.connected_components, __name__)
