"""Trains a PyTorch model on a folder of images, with the daemon decoding and augmenting them.

Without --folder it learns which of two photographs a crop is from.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import opwell
import opwell.torch

PHOTOS = ("coffee.png", "rocket.jpg")
SIDE = 48
BATCH = 32


def write_crops(folder: Path, count: int = 160) -> None:
    random = np.random.default_rng(0)
    for name in PHOTOS:
        photo = Image.open(Path(__file__).parent / "images" / name).convert("RGB")
        (folder / name).mkdir()
        for index in range(count):
            x, y = (int(random.integers(length - 2 * SIDE)) for length in photo.size)
            photo.crop((x, y, x + 2 * SIDE, y + 2 * SIDE)).save(folder / name / f"{index}.jpg")


def train(folder: Path, steps: int) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(SIDE, scale=(0.3, 1)),
            v2.RandomHorizontalFlip(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.5] * 3, [0.5] * 3),
        ]
    )
    dataset = ImageFolder(folder, transform)
    # The changed line. It was torch.utils.data.DataLoader, with num_workers and without device.
    loader = opwell.torch.DataLoader(dataset, batch_size=BATCH, shuffle=True, device=device)

    model = nn.Sequential(
        nn.Conv2d(3, 16, 5, 4),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, len(dataset.classes)),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    epochs = itertools.chain.from_iterable(itertools.repeat(loader))
    for images, labels in itertools.islice(epochs, steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    print(f"In the last epoch, {loader.waits}")

    right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in loader)
    print(f"Accuracy on the training set: {right / len(dataset):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="with a subfolder of images for each class")
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as made, opwell.serve():
        if options.folder is None:
            write_crops(Path(made))
        train(options.folder or Path(made), options.steps)
