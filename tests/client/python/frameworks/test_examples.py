"""The examples run, and their models learn."""

import importlib.util
import os
import subprocess
import sys

import pytest

from tests.support.daemons import BIN, ROOT


@pytest.mark.parametrize(
    ("name", "needs", "low", "high"),
    [
        # Without learning these would be about 0.5, 0.35, 0 and 0.5.
        ("keras_augmentation", "tensorflow", 0.85, 1),
        ("spatial_transformer", "tensorflow", 0, 0.1),
        ("segmentation_loss", "tensorflow", 0.75, 1),
        ("torch_dataloader", "torchvision", 0.85, 1),
    ],
)
def test_example(name, needs, low, high):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"{needs} is not installed")
    command = [sys.executable, ROOT / f"examples/{name}.py", "--steps=60"]
    environment = os.environ | {"OPWELLD": str(BIN / "opwelld")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert low <= float(done.stdout.split()[-1]) <= high, done.stdout
