"""CIFAR's padded crop and flip.

python examples/recipes/cifar.py FILE...
"""

import sys

import opwell

train = (
    opwell.Pipeline()
    .decode_image(channels=3)
    .random_crop(32, padding=4)
    .random_flip()
    .normalize([0.4914, 0.4822, 0.4465], [0.247, 0.243, 0.262], scale=1 / 255, channels_first=True)
)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        print(train(files).shape)
