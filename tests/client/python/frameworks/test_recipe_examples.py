"""The recipes in examples/recipes run from files."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.client.python.frameworks.torchvision_reference import torch, v1
from tests.support.daemons import BIN, IMAGES, ROOT

RECIPES = ROOT / "examples/recipes"
LARGE, SMALL = "(2, 3, 224, 224)", "(2, 3, 96, 96)"
PRINTED = {
    "imagenet": f"(2, 3, 176, 176) (2, 1000) {LARGE}",
    "cifar": "(2, 3, 32, 32)",
    "dino": " ".join(2 * [LARGE] + 8 * [SMALL]),
    "simclr": f"{LARGE} {LARGE}",
    "segmentation": "(1, 3, 480, 480) (1, 480, 480) int64",
    "detection": "(2, 3, 640, 640) (1, 4) (1, 4)",
    "clip": LARGE,
}


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.py")))
def test_recipe(name, tmp_path, monkeypatch, capsys):
    files = [IMAGES / "rocket.jpg", IMAGES / "coffee.png"]
    if name == "segmentation":
        files[1] = tmp_path / "mask.png"
        Image.open(files[0]).quantize(5).save(files[1])
    monkeypatch.setenv("OPWELLD", str(BIN / "opwelld"))
    monkeypatch.setattr(sys, "argv", [name, *map(str, files)])
    runpy.run_path(str(RECIPES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out.strip() == PRINTED[name]


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_pretrained_model_agrees_through_both_evaluation_recipes():
    if not (folder := os.environ.get("OPWELL_TEST_JPEGS")):
        pytest.skip("OPWELL_TEST_JPEGS names no folder of photographs")
    model = pytest.importorskip("timm").create_model("resnet18.a1_in1k", pretrained=True).eval()
    ours = runpy.run_path(str(RECIPES / "imagenet.py"))["evaluate"]
    normalize = v1.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    theirs = v1.Compose([v1.Resize(256), v1.CenterCrop(224), v1.ToTensor(), normalize])
    paths = sorted(x for x in Path(folder).rglob("*") if x.suffix.lower() in (".jpg", ".jpeg"))
    agreements = []
    for batch in np.array_split(paths, -(-len(paths) // 20)):
        expected = torch.stack([theirs(Image.open(path).convert("RGB")) for path in batch])
        with torch.inference_mode():
            classes = [model(x).argmax(1) for x in (torch.tensor(ours(list(batch))), expected)]
        agreements += (classes[0] == classes[1]).tolist()
    print(f"the top class agrees for {sum(agreements)} of {len(agreements)} files")
    assert np.mean(agreements) >= 0.99
