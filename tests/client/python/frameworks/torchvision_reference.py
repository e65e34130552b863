"""Running torchvision on uint8 CPU tensors, as the reference for converted transforms."""

import numpy as np
import pytest
from scipy import stats

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")


def as_tensor(image):
    """From [height, width, channels]."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()


def reference(transform, images, seed=0):
    """The transform's channels-first result for each channels-last image."""
    torch.manual_seed(seed)
    return [np.asarray(transform(as_tensor(image))) for image in images]


def closest(ours, references):
    """For each of our values, the nearest that any of the references has in its place."""
    errors = np.abs(np.float64(references) - ours)
    return np.take_along_axis(np.array(references), errors.argmin(0)[None], 0)[0]


def assert_same_distribution(ours, theirs):
    """The samples are seeded, so a test that passes always does."""
    assert stats.ks_2samp(np.ravel(ours), np.ravel(theirs), method="asymp").pvalue > 1e-3
