"""The Python examples in the docs run."""

import re

import pytest

from tests.support.daemons import BIN, ROOT

EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, monkeypatch):
    monkeypatch.setenv("OPWELLD", str(BIN / "opwelld"))
    names = {}
    exec(code, names)
    assert "opwell" in names
