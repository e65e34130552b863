"""The cases of `opwell selftest`, which hold a valid request for every op."""

import re

from tests.support.daemons import ROOT

_TEXT = (ROOT / "client/cli/selftest_cases.inc").read_text()
# Each is its tensors, as "NAME=DTYPE:SHAPE", and its steps, as --op takes them.
CASES = [
    (tensors.split(), ops.split())
    for tensors, ops in re.findall(r'{"([^"]+)",\s*"([^"]+)"}', _TEXT)
]
