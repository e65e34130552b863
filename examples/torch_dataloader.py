"""Trains a PyTorch model to tell which photograph a crop is from. Workers augment each batch."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import opwell
from opwell.torch import image

PHOTOS = ("coffee.png", "rocket.jpg")
SIDE = 48
BATCH = 32


class Crops(torch.utils.data.Dataset):
    def __init__(self, count: int) -> None:
        paths = [Path(__file__).parent / "images" / name for name in PHOTOS]
        self._photos = [np.array(Image.open(path).convert("RGB")) for path in paths]
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % len(PHOTOS)
        photo = torch.from_numpy(self._photos[label])
        y, x = (int(torch.randint(length - SIDE, ())) for length in photo.shape[:2])
        return photo[y : y + SIDE, x : x + SIDE], label


def augment(items: list[tuple[torch.Tensor, int]]) -> tuple[torch.Tensor, torch.Tensor]:
    """Here, and not in the dataset: a call costs far more than one small image does."""
    images, labels = torch.utils.data.default_collate(items)
    images = image.rotate(images, torch.rand(len(images)) - 0.5, "bilinear", "reflect")
    return image.random_cutout(image.random_hsv_in_yiq(images, 0.2, 0.7, 1.3), 12), labels


def as_planes(images: torch.Tensor) -> torch.Tensor:
    return images.permute(0, 3, 1, 2) / 128 - 1


def main(steps: int) -> None:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 16, 5, 4),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, len(PHOTOS)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    loader = torch.utils.data.DataLoader(
        Crops(steps * BATCH), BATCH, num_workers=2, collate_fn=augment
    )
    with opwell.serve():
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(as_planes(images)), labels).backward()
            optimizer.step()
    images, labels = next(iter(torch.utils.data.DataLoader(Crops(320), 320)))
    print(f"Accuracy: {(model(as_planes(images)).argmax(1) == labels).float().mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    main(parser.parse_args().steps)
