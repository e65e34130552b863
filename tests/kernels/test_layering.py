"""The op families stay independent of each other, and the code below them stays independent too."""

import re

from tests.support.checkout import needs_sources
from tests.support.daemons import ROOT

pytestmark = needs_sources
KERNELS = ROOT / "kernels"
# The families that are built on another. No pair may have an include in the other direction.
BUILT_ON = {("ops/grid", "ops/warp"), ("ops/pixels", "ops/jpeg"), ("ops/spline", "ops/sample")}


def includes():
    """Each file's folder, with each op family or the epilogue whose headers the file includes."""
    for path in KERNELS.rglob("*"):
        if path.suffix in (".h", ".cc", ".cuh", ".cu"):
            folder = path.parent.relative_to(KERNELS).as_posix()
            for used in re.findall(r'#include "kernels/(ops/\w+|epilogue)/', path.read_text()):
                if used != folder:
                    yield folder, used


def test_no_family_includes_another_except_the_one_it_is_built_on():
    found = {(user, used) for user, used in includes() if user != "ops" and used != "epilogue"}
    assert found == BUILT_ON


def test_only_the_families_include_the_epilogue():
    users = {user for user, used in includes() if used == "epilogue"}
    assert {user.partition("/")[0] for user in users} == {"ops"}
