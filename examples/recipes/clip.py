"""CLIP's preprocessing.

python examples/recipes/clip.py FILE...
"""

import sys

from torchvision import transforms

import opwell

MEAN, STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
preprocess = opwell.Pipeline.from_torchvision(
    transforms.Compose(
        [
            transforms.Resize(224, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        print(preprocess(files).shape)
