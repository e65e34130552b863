"""Sampling at any points, with zeros outside."""

from opwell._bridge.image import sampling
from opwell.tf._bind import bind

resampler = bind(sampling.resampler, __name__)
