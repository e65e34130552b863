"""torchvision's segmentation recipe. The loss should ignore the id 255, which pads the masks.

python examples/recipes/segmentation.py IMAGE MASK [IMAGE MASK]...
"""

import sys

import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import opwell

dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
train = opwell.Pipeline.from_torchvision(
    v2.Compose(
        [
            v2.RandomResize(260, 1040),
            v2.RandomHorizontalFlip(),
            v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
            v2.ToDtype(dtypes, scale=True),
            v2.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
        ]
    )
)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        sample = train.augment(files[::2], masks=files[1::2])
        print(sample.images.shape, sample.masks.shape, sample.masks.dtype)
