"""Every op family's cases."""

from tests.conformance import filter_cases, mask_cases, warp_cases

CASES = [*warp_cases.CASES, *filter_cases.CASES, *mask_cases.CASES]
HELPERS = {**warp_cases.HELPERS}
