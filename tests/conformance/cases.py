"""Every op family's cases."""

from tests.conformance import warp_cases

CASES = [*warp_cases.CASES]
HELPERS = {**warp_cases.HELPERS}
