"""SimCLR's two views of each image, without torchvision.

python examples/recipes/simclr.py FILE...
"""

import sys

import opwell
from opwell import Pipeline, Uniform

view = (
    Pipeline()
    .random_resized_crop(224, antialias=True, dtype="uint8")
    .random_flip()
    .maybe(0.8, Pipeline().color_jitter(0.8, 0.8, 0.8, 0.2))
    .maybe(0.2, Pipeline().grayscale(channels=3))
    .maybe(0.5, Pipeline().gaussian_blur(23, Uniform(0.1, 2.0)))
    .normalize(scale=1 / 255, channels_first=True)
)
train = Pipeline().decode_image(channels=3).views([view, view])

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        print(*(batch.shape for batch in train(files)))
