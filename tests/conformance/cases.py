"""Every op family's cases."""

from tests.conformance import (
    color_cases,
    filter_cases,
    mask_cases,
    resize_cases,
    sample_cases,
    warp_cases,
)

CASES = [
    *warp_cases.CASES,
    *filter_cases.CASES,
    *color_cases.CASES,
    *mask_cases.CASES,
    *resize_cases.CASES,
    *sample_cases.CASES,
]
HELPERS = {**warp_cases.HELPERS}
