"""Nothing that scripts/generate.sh writes is stale, and the stubs say what the modules do."""

import inspect
import pydoc
import re
import subprocess
import sys

import pytest

import opwell
from scripts import generate
from tests.support.checkout import needs_sources
from tests.support.daemons import ROOT

REMEDY = "run scripts/generate.sh"
PROGRAM = """
import opwell, opwell.jax, opwell.tf, opwell.torch
from opwell.tf.image.filters import mean_filter2d
opwell.image.rotate([[1]], angle=1)
opwell.image.utils.wrap([[1]], 2)
opwell.signal.rfft2d([[1]], length=1)
opwell.steps.erode(3, padding=1)
opwell.torch.image.dilate([[1]], client=None)
opwell.jax.image.random_cutout([[1]], 2, seed=1)
mean_filter2d([[1]], size=3)
opwell.Pipeline().resize(8).rotate(opwell.Uniform(0, 1)).flip(sideways=True)
batch = opwell.Pipeline().decode_image(3).dilate(5).normalize(opwell.Given("mean"))(["a.jpg"])
opwell.image.erode(batch, (3, 5), client=opwell.Client()).reshape(-1)
"""


def test_the_saved_schemas_are_the_daemons(cpu_daemon):
    saved = (ROOT / generate.SCHEMAS).read_text()
    assert saved == generate.schemas_text(cpu_daemon.address), REMEDY


@needs_sources
def test_every_derived_file_is_current(cpu_daemon):
    files = generate.derived_files(cpu_daemon.address)
    stale = [str(path) for path, text in files.items() if (ROOT / path).read_text() != text]
    assert stale == [], REMEDY
    stubs = {x.relative_to(ROOT) for x in (ROOT / "client/python/opwell").rglob("*.pyi")}
    assert [path.name for path in stubs - files.keys()] == ["opwell_pb2.pyi"]


def test_mypy_finds_wrong_arguments_and_passes_right_ones(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    lines = {int(line) for line in re.findall(r"program\.py:(\d+): error", report)}
    assert lines == set(range(4, 12)), report


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (opwell.image.rotate, "rotate(images: 'ArrayLike', angles: 'ArrayLike', interpolation"),
        (opwell.steps.dilate, "dilate(filter_shape: 'Sizes' = (3, 3), padding: 'str'"),
        (opwell.Pipeline().rotate, "rotate(angles: 'ArrayLike | PerImage', interpolation"),
    ],
)
def test_help_shows_a_readable_signature(function, start):
    assert start in pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert len(str(inspect.signature(function))) < 260


def test_the_version_is_the_daemons(cpu_daemon):
    with opwell.Client(cpu_daemon.address) as client:
        assert opwell.__version__ == client.info().version
