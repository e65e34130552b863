"""TensorFlow Addons' functions, run by the daemon.

import opwell.tf as tfa

rotated = tfa.image.rotate(images, 0.5, "bilinear")
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

from opwell._frameworks.tf import TensorFlow, without_autograph
from opwell._graph import routes
from opwell._pipeline.function import PipelineFunction
from opwell._pipeline.pipeline import Pipeline
from opwell.tf import image, signal
from opwell.tf._addons import (  # noqa: F401
    activations,
    install_as_addons,
    layers,
    losses,
    metrics,
    optimizers,
    utils,
)

__all__ = ["image", "install_as_addons", "pipeline", "route", "signal"]


@without_autograph
def route(name: Literal["auto", "daemon", "graph"]) -> AbstractContextManager[None]:
    """Decides what runs the functions that this thread calls or traces within a `with` block.

    "daemon" is the daemon. "graph" is stock TensorFlow ops, for every function that has such a
    form. "auto" uses those for export, under XLA, and for one small image in a graph. Outside any
    block, the variable OPWELL_TF_ROUTE decides, and the default is "auto".
    """
    return routes.forcing(name)


@without_autograph
def pipeline(
    steps: Pipeline, skip_errors: bool = False, seed: int | None = None, *, paths: bool = True
) -> Callable[..., Any]:
    """Makes a function for `Dataset.map`, after `batch`, that runs `steps` in one call.

    The function takes `(images, *others)` or a dict with an "image", and returns the same with the
    images replaced. They are a dense batch, or strings that hold files' contents or paths. A
    `Given` parameter is a keyword argument, or an entry of a dict. There is no gradient.

    Args:
        steps: the pipeline.
        skip_errors: log and drop the images that fail, and the same rows of the others. A batch
            in which every image fails is still an error.
        seed: starts the stream of random draws; by default `tf.random.set_seed` does. The function
            also takes `seed=`, a tensor that alone decides one batch's draws.
        paths: read a batch as paths if all its strings are text, which no image file is. Turn it
            off if the strings come from someone who must not read this host's images.
    """
    return without_autograph(PipelineFunction(TensorFlow(), steps, skip_errors, seed, paths))
