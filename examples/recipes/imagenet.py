"""torchvision's ImageNet recipes, for training and for evaluation.

python examples/recipes/imagenet.py FILE...
"""

import sys

import torch
from torchvision.transforms import v2

import opwell

to_float = v2.Compose(
    [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ]
)
mixup, cutmix = v2.MixUp(alpha=0.2, num_classes=1000), v2.CutMix(alpha=1.0, num_classes=1000)
train = opwell.Pipeline.from_torchvision(
    v2.Compose(
        [
            v2.RandomResizedCrop(176),
            v2.RandomHorizontalFlip(),
            v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
            to_float,
            v2.RandomErasing(0.1),
            v2.RandomChoice([mixup, cutmix]),
        ]
    )
)
evaluate = opwell.Pipeline.from_torchvision(
    v2.Compose([v2.Resize(256), v2.CenterCrop(224), to_float])
)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        sample = train.augment(files, labels=range(len(files)))
        print(sample.images.shape, sample.labels.shape, evaluate(files).shape)
