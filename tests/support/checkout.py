"""A mark for the tests that read the C++ sources."""

import pytest

from tests.support.daemons import ROOT

needs_sources = pytest.mark.skipif(not (ROOT / "kernels").exists(), reason="this is a bundle")
