"""Trains a Keras model to tell which photograph a crop is from, augmenting through the daemon.

It uses the one at OPWELL_ADDRESS, and without that starts its own.
"""

import argparse
import contextlib
import os
from pathlib import Path

import tensorflow as tf

import opwell
import opwell.tf as tfa

PHOTOS = ("coffee.png", "rocket.jpg")
SIDE = 48
BATCH = 32


def crops() -> tf.data.Dataset:
    files = [tf.io.read_file(str(Path(__file__).parent / "images" / name)) for name in PHOTOS]
    each = [
        tf.data.Dataset.from_tensors((tf.io.decode_image(file, 3), label))
        .repeat()
        .map(lambda photo, label: (tf.image.random_crop(photo, [SIDE, SIDE, 3]), label))
        for label, file in enumerate(files)
    ]
    return tf.data.Dataset.sample_from_datasets(each).batch(BATCH)


def augment(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """On a whole batch: a call costs far more than one small image does."""
    angles = tf.random.uniform(tf.shape(labels), -0.5, 0.5)
    images = tfa.image.rotate(images, angles, "bilinear", "reflect")
    images = tfa.image.random_hsv_in_yiq(images, 0.2, 0.7, 1.3, 0.8, 1.2)
    images = tfa.image.gaussian_filter2d(images, 5, sigma=tf.random.uniform([], 0, 1.5))
    return tfa.image.random_cutout(images, 12), labels


def main(steps: int) -> None:
    tf.keras.utils.set_random_seed(0)
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            tf.keras.Input((SIDE, SIDE, 3)),
            layers.Rescaling(1 / 128, -1),
            layers.Conv2D(16, 3, 2, activation="relu"),
            layers.Conv2D(16, 3, 2, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(len(PHOTOS), "softmax"),
        ]
    )
    # The pipeline is not part of the model, which can therefore be compiled and exported.
    model.compile(
        tf.keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["acc"]
    )
    with contextlib.nullcontext() if "OPWELL_ADDRESS" in os.environ else opwell.serve():
        client = opwell.default_client()
        before = client.info().requests
        model.fit(
            crops().take(steps).map(augment, tf.data.AUTOTUNE).prefetch(2), shuffle=False, verbose=2
        )
        info = client.info()
        print(f"The daemon served {info.requests - before} requests on {info.devices[0].name}")
    print(f"Accuracy: {model.evaluate(crops().take(10), verbose=0)[1]:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    main(parser.parse_args().steps)
