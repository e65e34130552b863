"""Filters that work on each channel alone."""

from opwell._bridge.image import filters
from opwell.tf._bind import bind

gaussian_filter2d = bind(filters.gaussian_filter2d, __name__)
mean_filter2d = bind(filters.mean_filter2d, __name__)
median_filter2d = bind(filters.median_filter2d, __name__)
