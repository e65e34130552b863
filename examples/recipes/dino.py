"""DINO's ten views of each image, from one decoding.

python examples/recipes/dino.py FILE...
"""

import sys

import torch
from torchvision.transforms import v2

import opwell


def view(size: int, scale: tuple[float, float], blur: float, solarize: float) -> opwell.Pipeline:
    steps = [
        v2.RandomResizedCrop(size, scale, interpolation=v2.InterpolationMode.BICUBIC),
        v2.RandomHorizontalFlip(),
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
        v2.RandomGrayscale(0.2),
        v2.RandomApply([v2.GaussianBlur(9, (0.1, 2.0))], blur),
        v2.RandomSolarize(128, solarize),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
    return opwell.Pipeline.from_torchvision(v2.Compose(steps))


large = [view(224, (0.32, 1), blur=1, solarize=0), view(224, (0.32, 1), blur=0.1, solarize=0.2)]
small = 8 * [view(96, (0.05, 0.32), blur=0.5, solarize=0)]
train = opwell.Pipeline().views(large + small)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        print(*(batch.shape for batch in train(files)))
