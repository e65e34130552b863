"""Choices for each image, views, and mixing."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import Chance, Given, Pipeline, Uniform
from tests.support.daemons import IMAGES
from tests.support.data import noise
from tests.support.pictures import encoded

pytestmark = pytest.mark.usefixtures("default_daemon")
P = Pipeline(layout="channels_last")
ZEROS = np.zeros((3000, 1, 1, 1), np.float32)
FILES = [IMAGES / "rocket.jpg", encoded(), IMAGES / "coffee.png"]
# Each image is filled with its own index.
NUMBERED = np.broadcast_to(np.arange(5, dtype=np.float32)[:, None, None, None], (5, 9, 12, 3))


def plus(amount):
    return P.normalize(-amount)


def shares(batch):
    values, counts = np.unique(batch, return_counts=True)
    return dict(zip(values.tolist(), counts / batch.size, strict=True))


def test_maybe_takes_all_its_steps_or_none():
    result = P.maybe(0.3, plus(1).then(plus(2)))(ZEROS, seed=0)
    assert shares(result) == pytest.approx({0: 0.7, 3: 0.3}, abs=0.03)
    assert shares(P.maybe(0, plus(1))(ZEROS)) == {0: 1}
    assert shares(P.maybe(1, plus(1))(ZEROS)) == {1: 1}


def test_one_of_follows_its_weights_and_nests():
    pipeline = P.one_of([plus(1), P.maybe(0.5, plus(2)), plus(4), plus(8)], [1, 2, 0, 1])
    expected = {0: 0.25, 1: 0.25, 2: 0.25, 8: 0.25}
    assert shares(pipeline(ZEROS, seed=0)) == pytest.approx(expected, abs=0.03)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline))(ZEROS, seed=0), pipeline(ZEROS, seed=0))


def test_random_order_takes_every_order():
    digits = [P.normalize(-digit, scale=10) for digit in (1, 2, 3)]
    expected = dict.fromkeys([123, 132, 213, 231, 312, 321], 1 / 6)
    assert shares(P.random_order(digits)(ZEROS, seed=0)) == pytest.approx(expected, abs=0.03)


def test_a_choice_leaves_the_draws_of_other_steps_alone():
    images = noise((40, 5, 6, 3))
    with_choice = P.maybe(0.5, P.flip(0, 0).crop([0, 0, 5, 6])).rotate(Uniform(-1, 1))
    assert_array_equal(with_choice(images, seed=3), P.rotate(Uniform(-1, 1))(images, seed=3))


def test_choices_that_cannot_form_a_batch_are_refused_whatever_is_drawn():
    images = noise((1, 8, 8, 3))
    for pipeline in (P.one_of([P.resize(4), P.resize(6)]), P.maybe(0.001, P.normalize())):
        with pytest.raises(ValueError, match=r"choices give images of .* cannot form one batch"):
            pipeline(images)
    sizes = P.one_of([P.resize(4), P.resize(6)])
    assert sizes.resize(5)(images).shape == (1, 5, 5, 3)
    assert {x.shape[0] for x in sizes.run(images.repeat(30, 0), seed=0).outputs[0]} == {4, 6}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: P.maybe(1.5, P), "p is 1.5; it must be from 0 to 1"),
        (lambda: P.maybe(float("nan"), P), "p is nan"),
        (lambda: Chance(-0.1), "the probability is -0.1"),
        (lambda: P.random_flip(2), "the probability is 2"),
        (lambda: P.one_of([]), "one_of got no pipelines"),
        (lambda: P.one_of([P, P], [1]), "weights is"),
        (lambda: P.one_of([P, P], [0, 0]), "not all zero"),
        (lambda: P.one_of([P, P], [1, float("nan")]), "weights is"),
        (lambda: P.one_of([P.decode_image()]), "decode_image must come before one_of"),
        (lambda: P.maybe(0.5, P.views([P])), "views cannot be in"),
        (lambda: P.views([P.mixup()]), "must come before views"),
        (lambda: P.views([P]).cutmix(), "must come before views"),
        (lambda: P.mixup(0), "alpha is 0"),
        (lambda: P.rand_augment(magnitude=31), "magnitude is 31"),
        (lambda: P.trivial_augment_wide(1), "num_magnitude_bins is 1"),
        (lambda: P.auto_augment("mnist"), "policy is 'mnist'"),
    ],
)
def test_mistakes_are_refused_when_the_pipeline_is_built(build, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        build()


def test_views_equal_separate_calls_and_take_one_message():
    decode, client = Pipeline().decode_image(3), opwell.default_client()
    parts = [P.resize(8), P.center_crop(20).flip(), P.center_crop(4).resize(6)]
    pipeline = decode.views([parts[0], P.views(parts[1:])]).normalize(1, 2)
    pipeline(FILES)
    before = client.info().requests
    views = pipeline(FILES)
    assert client.info().requests == before + 1
    for view, part in zip(views, parts, strict=True):
        assert_array_equal(view, decode.then(part).normalize(1, 2)(FILES))


def test_views_draw_apart_and_may_be_empty():
    images = noise((6, 9, 9, 3))
    crop = P.random_crop(4)
    same, first, second, again = P.views([P, crop, crop, P])(images, seed=0)
    assert_array_equal([same, again], [images, images])
    assert (first != second).any()


def test_a_failed_image_is_left_out_of_every_view():
    pipeline = Pipeline().decode_image(3).views([P.resize(4), P.resize(6)])
    (views, labels), errors = pipeline.partial([(FILES[0], 7), (b"text", 8), (FILES[1], 9)])
    assert [view.shape for view in views] == [(2, 4, 4, 3), (2, 6, 6, 3)]
    assert (labels.tolist(), errors[1] is None) == ([7, 9], False)


def test_policies_take_one_message_and_change_most_images():
    images, client = noise((64, 16, 16, 3)) // 2, opwell.default_client()
    for policy in (P.rand_augment(), P.trivial_augment_wide(), P.auto_augment("svhn")):
        before = client.info().requests
        assert (policy(images, seed=0) != images).any((1, 2, 3)).mean() > 0.6
        assert client.info().requests == before + 1


@pytest.mark.parametrize("method", ["mixup", "cutmix"])
@pytest.mark.parametrize("channels_first", [False, True])
def test_a_soft_label_is_the_share_of_each_image_in_the_mix(method, channels_first):
    pipeline = getattr(P.normalize(channels_first=channels_first), method)(1.0, 5).normalize()
    weights = []
    for seed in range(8):
        sample = pipeline.augment(NUMBERED, labels=range(5), seed=seed)
        assert sample.labels.dtype == np.float32
        assert_allclose(sample.images.mean((1, 2, 3)), sample.labels @ np.arange(5), atol=1e-5)
        weights.append(weight := sample.labels[0, 0])
        expected = weight * np.eye(5) + (1 - weight) * np.roll(np.eye(5), 1, 0)
        assert_allclose(sample.labels, expected, atol=1e-6)
    assert len(set(weights)) > 4


def test_a_batch_takes_mixup_or_cutmix_as_a_whole():
    pipeline = P.one_of([P.mixup(1, 5), P.cutmix(1, 5)])
    results = [pipeline(list(zip(NUMBERED, range(5), strict=True)), seed=x) for x in range(12)]
    are_blended = {tuple((images % 1 != 0).any((1, 2, 3))) for images, _ in results}
    assert are_blended == {(True,) * 5, (False,) * 5}
    assert {labels.shape for _, labels in results} == {(5, 5)}


def test_a_failed_image_is_not_mixed_into_its_neighbour():
    pipeline = Pipeline().decode_image(3).resize(8).mixup(1, 4).normalize(Given("mean"))
    files = [FILES[0], b"text", FILES[1]]
    got = pipeline.augment(files, labels=[0, 1, 2], mean=[1, 2, 3], seed=0, skip_errors=True)
    clean = pipeline.augment(files[::2], labels=[0, 2], mean=[1, 3], seed=0)
    assert_array_equal(got.images, clean.images)
    assert_array_equal(got.labels, clean.labels)


@pytest.mark.parametrize(
    ("pipeline", "targets", "message"),
    [
        (P.mixup(1, 5), {}, "so they need them"),
        (P.mixup(), {"labels": range(5)}, "mixing needs num_classes"),
        (P.mixup(1, 4), {"labels": range(5)}, "a label is 4, but num_classes is 4"),
        (P.mixup(1, 4), {"labels": np.ones(5)}, "must be 5 integers"),
        (P.cutmix(1, 5), {"labels": range(5), "masks": NUMBERED}, "masks cannot follow mixup"),
    ],
)
def test_mixing_refuses_what_it_would_get_wrong(pipeline, targets, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        pipeline.augment(NUMBERED, **targets)


def test_images_of_two_sizes_cannot_be_mixed():
    with pytest.raises(ValueError, match="crop or resize them to one size"):
        P.mixup(1, 2).augment([NUMBERED[0], NUMBERED[1, 1:]], labels=[0, 1])
