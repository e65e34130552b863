"""A spatial transformer learns to stand a horse upright. It is never told an angle."""

import argparse
from pathlib import Path

import tensorflow as tf

import opwell
import opwell.tf as tfa

SIDE = 32
BATCH = 32
LARGEST_ANGLE = 0.7


def upright_horse() -> tf.Tensor:
    picture = tf.io.decode_png(tf.io.read_file(str(Path(__file__).parent / "images/horse.png")), 1)
    small = tf.image.resize(255 - picture, (20, 24), "area") / 255
    # Soft edges give a gradient from further away.
    return tfa.image.gaussian_filter2d(tf.image.resize_with_crop_or_pad(small, SIDE, SIDE), 5)


def tilted(horse: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    angles = tf.random.uniform([BATCH], -LARGEST_ANGLE, LARGEST_ANGLE)
    return tfa.image.rotate(tf.repeat(horse[None], BATCH, 0), angles, "bilinear"), angles


class Straighten(tf.keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.tilt = tf.keras.Sequential(
            [
                tf.keras.layers.Conv2D(8, 5, 2, activation="relu"),
                tf.keras.layers.Flatten(),
                tf.keras.layers.Dense(1, kernel_initializer="zeros"),
            ]
        )

    def call(self, images: tf.Tensor) -> tf.Tensor:
        # With "nearest" the angle's gradient would be zero.
        return tfa.image.rotate(images, -self.tilt(images)[:, 0], "bilinear")


def main(steps: int) -> None:
    tf.keras.utils.set_random_seed(0)
    with opwell.serve():
        horse, straighten = upright_horse(), Straighten()
        model = tf.keras.Sequential([tf.keras.Input(horse.shape), straighten])
        # Under XLA, which Keras 3 turns on where it sees a GPU, the daemon would not be used.
        model.compile(tf.keras.optimizers.Adam(0.002), "mse", jit_compile=False)
        pairs = tf.data.Dataset.range(steps).map(
            lambda _: (tilted(horse)[0], tf.repeat(horse[None], BATCH, 0))
        )
        model.fit(pairs, shuffle=False, verbose=2)
        images, angles = tilted(horse)
    error = tf.reduce_mean(tf.abs(straighten.tilt(images)[:, 0] - angles))
    print(f"Mean error in radians: {error:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500)
    main(parser.parse_args().steps)
