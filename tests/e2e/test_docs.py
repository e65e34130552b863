"""The Python examples in the docs run, and the op reference is current."""

import re

import pytest

import opwell
from scripts import reference
from tests.support.daemons import BIN, ROOT

EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, monkeypatch):
    monkeypatch.setenv("OPWELLD", str(BIN / "opwelld"))
    for framework in re.findall(r"^import (tensorflow|torch)\b", code, re.MULTILINE):
        pytest.importorskip(framework)
    names = {}
    exec(code, names)
    assert "opwell" in names


def test_the_reference_is_what_the_schemas_give(cpu_daemon):
    with opwell.Client(cpu_daemon.address) as client:
        page = reference.page(client.list_ops().values())
    assert page == (ROOT / "docs/reference.md").read_text(), "run scripts/generate-docs.sh"
    pictures = re.findall(r"\]\((gallery/.+?)\)", page)
    assert pictures
    assert [name for name in pictures if not (ROOT / "docs" / name).exists()] == []
