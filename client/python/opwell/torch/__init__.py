"""TensorFlow Addons' functions on PyTorch's CPU tensors, with autograd, and a DataLoader.

import opwell.torch

rotated = opwell.torch.image.rotate(images, 0.5, "bilinear")
"""

from collections.abc import Callable
from typing import Any

from opwell._frameworks.torch import PyTorch
from opwell._pipeline.function import PipelineFunction
from opwell._pipeline.pipeline import Pipeline
from opwell.torch import image, signal
from opwell.torch._loader import DataLoader

__all__ = ["DataLoader", "image", "pipeline", "signal"]


def pipeline(steps: Pipeline, skip_errors: bool = False, seed: Any = None) -> Callable[..., Any]:
    """Makes a picklable function that runs `steps` in one call. It suits a `collate_fn`.

    The function takes `(images, *others)`, a dict with an "image", or a list of such samples, and
    returns the same as one batch. The images are a dense batch, or a list of images, paths or
    files' contents. A `Given` parameter is a keyword argument, or an entry of a dict. There is no
    gradient.

    Args:
        steps: the pipeline.
        skip_errors: log and drop the images that fail, and the same rows of the others. A batch
            in which every image fails is still an error.
        seed: an integer or a `torch.Generator`, which starts a stream of random draws that differ
            between batches, workers, ranks and epochs. By default `torch.manual_seed` does. The
            function also takes `seed=`, which alone decides one batch's draws.
    """
    return PipelineFunction(PyTorch(), steps, skip_errors, seed)
