"""Trains a model to find discs in noise, with a loss that uses the distance transform."""

import argparse

import tensorflow as tf

import opwell
import opwell.tf as tfa

SIDE = 48
BATCH = 16


def noisy_discs(_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    y, x = tf.unstack(tf.random.uniform([2, BATCH, 1, 1, 1], 10, SIDE - 10))
    radius = tf.random.uniform([BATCH, 1, 1, 1], 5, 14)
    axis = tf.range(SIDE, dtype=tf.float32)
    masks = tf.cast(
        (axis[:, None, None] - y) ** 2 + (axis[:, None] - x) ** 2 < radius**2, "float32"
    )
    return masks + tf.random.normal(masks.shape, stddev=0.7), masks


def boundary_loss(masks: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Cross-entropy, and for each mistake its distance from the true outline."""
    inside = tf.cast(masks > 0.5, tf.uint8)
    # Each is zero where the other is not.
    depth = tfa.image.euclidean_dist_transform(inside)
    reach = tfa.image.euclidean_dist_transform(1 - inside)
    mistakes = tf.abs(tf.sigmoid(logits) - masks) * (depth + reach) / SIDE
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(masks, logits) + mistakes)


def main(steps: int) -> None:
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential(
        [
            tf.keras.Input((SIDE, SIDE, 1)),
            tf.keras.layers.Conv2D(8, 5, padding="same", activation="relu"),
            tf.keras.layers.Conv2D(1, 5, padding="same"),
        ]
    )
    overlap = tf.keras.metrics.BinaryIoU(target_class_ids=[1], threshold=0)
    # Under XLA, which Keras 3 turns on where it sees a GPU, the daemon would not be used.
    model.compile(
        tf.keras.optimizers.Adam(0.02), boundary_loss, metrics=[overlap], jit_compile=False
    )
    with opwell.serve():
        model.fit(tf.data.Dataset.range(steps).map(noisy_discs), shuffle=False, verbose=2)
        score = model.evaluate(tf.data.Dataset.range(5).map(noisy_discs), verbose=0)[1]
    print(f"Intersection over union: {score:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    main(parser.parse_args().steps)
