"""Detection with a letterbox, as in YOLO. Each file gets one made-up box.

python examples/recipes/detection.py FILE...
"""

import sys

import opwell

train = (
    opwell.Pipeline()
    .decode_image(channels=3)
    .letterbox(640)
    .random_affine(0, translate=(0.1, 0.1), scale=(0.5, 1.5), interpolation="bilinear", fill=114)
    .color_jitter(brightness=0.4, saturation=0.7, hue=0.015)
    .random_flip()
    .sanitize_boxes(min_size=2)
    .normalize(scale=1 / 255, channels_first=True)
)

if __name__ == "__main__":
    files = sys.argv[1:]
    with opwell.serve():
        boxes, labels = len(files) * [[[150, 100, 300, 250]]], len(files) * [[3]]
        sample = train.augment(files, boxes=boxes, labels=labels)
        print(sample.images.shape, *(each.shape for each in sample.boxes))
