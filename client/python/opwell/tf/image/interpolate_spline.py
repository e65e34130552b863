"""Polyharmonic splines."""

from opwell._bridge.image import sampling
from opwell.tf._bind import bind

interpolate_spline = bind(sampling.interpolate_spline, __name__)
