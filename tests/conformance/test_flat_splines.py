"""Control points on one line, or in one plane, get the spline of least norm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opwell import image, steps
from tests.support.data import noise, rng


def least_norm_spline(centres, values, queries, weight=0.0):
    """The thin-plate spline, by NumPy's pseudo-inverse."""

    def terms(points):
        r = ((points[:, None] - centres) ** 2).sum(2)
        radial = r * np.log(np.maximum(r, 1e-10)) / 2
        return np.hstack([radial, points, np.ones((len(points), 1))])

    n, top = len(centres), terms(centres)
    system = np.vstack([top, np.pad(top[:, n:].T, [(0, 0), (0, top.shape[1] - n)])])
    system[:n, :n] += weight * np.eye(n)
    return terms(queries) @ np.linalg.pinv(system, 1e-12)[:, :n] @ values


def flat_points(axes, spanned, count=6):
    random = rng((axes, spanned))
    return random.uniform(-2, 2, (count, spanned)) @ random.normal(size=(spanned, axes)) + 1.5


@pytest.mark.parametrize(
    ("axes", "spanned", "weight"), [(2, 1, 0), (3, 1, 0), (3, 2, 0), (2, 1, 0.5), (2, 0, 0.5)]
)
def test_values(guarded, axes, spanned, weight):
    centres = flat_points(axes, spanned)
    values, queries = noise((6, 2), "float64") / 50, noise((9, axes), "float64") / 30
    result = image.interpolate_spline([centres], [values], [queries], 2, weight, client=guarded)
    assert_allclose(result[0], least_norm_spline(centres, values, queries, weight), atol=1e-7)


def test_the_gradient_for_the_values_is_the_adjoint(guarded):
    centres, queries = flat_points(2, 1), noise((9, 2), "float64") / 30
    upstream = noise((9, 1), "float64") / 100
    step = steps.interpolate_spline_gradient(upstream[None], centres[None], np.ones((1, 6, 1)))
    (result,) = guarded.run(queries[None], [step], outputs=["train_values"]).outputs[0]
    assert_allclose(result, least_norm_spline(centres, np.eye(6), queries).T @ upstream, atol=1e-7)


@pytest.mark.parametrize(
    "dest", [[[4, 0], [4, 9], [4, 19]], [[0.1, 0.2], [2.2, 4.4], [5.7, 11.4]]], ids=["row", "slope"]
)
def test_a_time_warp_as_in_specaugment(guarded, dest):
    # In float32 the sloping points are on their line only to within rounding.
    spectrogram, moves = noise((8, 20), "float32"), np.array([[0, 0], [0, 2], [0, 0]])
    points = np.float32([dest])
    warped, flow = image.sparse_image_warp(spectrogram, points - moves, points, client=guarded)
    pixels = np.indices((8, 20)).reshape(2, -1).T
    expected = least_norm_spline(np.array(dest, float), moves, pixels).reshape(1, 8, 20, 2)
    assert_allclose(flow, expected, atol=1e-4)
    by_flow = image.dense_image_warp(spectrogram[None, ..., None], flow, client=guarded)
    assert_allclose(warped, by_flow[0, ..., 0], 0)
