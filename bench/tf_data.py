"""CPU-only TensorFlow with a daemon, beside stock TensorFlow on the same cores."""

import functools
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

import opwell
import opwell.tf as tfa
from bench.jpeg_files import files_under, given_or_varied
from bench.links import free_tcp_address
from bench.report import Row

_BATCH, _SIDE = 256, 224
_WARM_UP_SECONDS, _SECONDS = 1.25, 2.0
_AUTO = tf.data.AUTOTUNE
_DECODE = opwell.Pipeline().decode_image(3)
_CROPS = _DECODE.random_resized_crop(_SIDE, antialias=True, dtype="uint8").random_flip()
_RECIPE = _CROPS.normalize(127.5, 127.5, dtype="float16")

_Dataset = Any


def rate(batches: _Dataset) -> float:
    """Images a second. The warm-up starts at the first batch, which waits for tracing."""
    iterator = iter(batches.prefetch(2))
    next(iterator)
    for seconds in (_WARM_UP_SECONDS, _SECONDS):
        images, start = 0, time.perf_counter()
        while time.perf_counter() < start + seconds:
            images += len(next(iterator))
    return images / (time.perf_counter() - start)


def _map(dataset: _Dataset, function: Callable[[Any], Any], **options: Any) -> _Dataset:
    return dataset.map(tf.autograph.experimental.do_not_convert(function), _AUTO, **options)


def _angles(images: Any) -> Any:
    return tf.random.uniform(images.shape[:-3], -0.3, 0.3)


def _rotate(images: Any) -> Any:
    return tfa.image.rotate(images, _angles(images), "bilinear")


def _stock_rotate(images: Any) -> Any:
    """The op that Addons calls, with the least arithmetic around it."""
    side, angles = images.shape[-2], _angles(images)
    middle, cos, sin, zeros = (side - 1) / 2, tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
    shifts = middle - middle * (cos - sin), middle - middle * (cos + sin)
    rows = tf.stack([cos, -sin, shifts[0], sin, cos, shifts[1], zeros, zeros], -1)
    rotated = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.reshape(images, [-1, side, side, 3]),
        transforms=tf.reshape(rows, [-1, 8]),
        output_shape=[side, side],
        fill_value=0.0,
        interpolation="BILINEAR",
    )
    return tf.reshape(rotated, images.shape)


def _stock_recipe(contents: Any, normalizes: bool) -> Any:
    """It decodes only the crop, and saves the time of the antialiasing that Opwell's has."""
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(contents),
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        area_range=[0.08, 1],
        use_image_if_no_bounding_boxes=True,
    )
    crop = tf.io.decode_and_crop_jpeg(contents, tf.concat([begin[:2], size[:2]], 0), channels=3)
    image = tf.image.random_flip_left_right(tf.image.resize(crop, [_SIDE, _SIDE]))
    return tf.cast((image - 127.5) / 127.5, tf.float16) if normalizes else tf.cast(image, tf.uint8)


def _row(what: str, address: str, batches: _Dataset, peer: float, target: float | None) -> Row:
    with mock.patch.dict(os.environ, OPWELL_ADDRESS=address), opwell.default_client() as client:
        ours = rate(batches)
        if fallbacks := client.transport_counts.fallbacks:
            raise RuntimeError(f"{what}: {fallbacks} messages found no shared memory")
    return Row(what, ours, "stock TensorFlow", peer, "images/s", ours / peer, target)


def _rotations(local: str, tcp: str) -> Iterator[Row]:
    for side in (32, _SIDE):
        pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
        images = tf.data.Dataset.from_tensors(pixels).repeat()
        peer = rate(_map(images, _stock_rotate).batch(_BATCH))
        what = f"rotation mapped over single {side}x{side} images, only the import changed"
        yield _row(what, local, _map(images, _rotate).batch(_BATCH), peer, 0.9)
    batches = images.batch(_BATCH, drop_remainder=True)
    peer = max(peer, rate(_map(batches, _stock_rotate)))
    for link, address in (("Unix socket", local), ("loopback TCP", tcp)):
        yield _row(
            f"rotation of train batches, {link}", address, _map(batches, _rotate), peer, None
        )


def _recipes(files: list[Path], local: str, tcp: str, on_gpu: bool) -> Iterator[Row]:
    paths = tf.data.Dataset.from_tensor_slices(list(map(str, files))).repeat()
    contents = tf.data.Dataset.from_tensor_slices([file.read_bytes() for file in files]).repeat()

    def stock(normalizes: bool, read: bool) -> float:
        recipe = functools.partial(_stock_recipe, normalizes=normalizes)
        function = (lambda path: recipe(tf.io.read_file(path))) if read else recipe
        return rate(_map(paths if read else contents, function, deterministic=False).batch(_BATCH))

    peer = max(stock(normalizes=True, read=read) for read in (False, True))
    for name, source in (("files in memory", contents), ("paths", paths)):
        batches = _map(source.batch(_BATCH), tfa.pipeline(_RECIPE))
        what = f"the recipe through `opwell.tf.pipeline`, {name}, Unix socket"
        yield _row(what, local, batches, peer, 4 if on_gpu else None)
    peer = max(peer, stock(normalizes=False, read=False))
    batches = _map(contents.batch(_BATCH), tfa.pipeline(_CROPS))
    assert batches.element_spec.dtype == tf.uint8
    what = "the recipe to uint8 through `opwell.tf.pipeline`, files in memory, loopback TCP"
    yield _row(what, tcp, batches, peer, 1.25 if on_gpu else None)


def measure(programs: Path, folder: Path | None) -> Iterator[Row]:
    tf.config.set_visible_devices([], "GPU")
    tcp = free_tcp_address()
    daemon = opwell.serve(executable=programs / "opwelld", flags=["--listen", tcp])
    with given_or_varied(folder) as chosen, daemon as client:
        on_gpu = client.info().devices[0].name != "cpu"
        yield from _rotations(client.address, tcp)
        yield from _recipes(files_under(chosen), client.address, tcp, on_gpu)
