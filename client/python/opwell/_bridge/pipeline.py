"""A pipeline on a framework's tensors."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._bridge.arguments import gather, spec_of
from opwell._bridge.calls import evaluate
from opwell._bridge.framework import Framework, Spec, Tensor
from opwell._errors import InvalidArgumentError
from opwell._pipeline import Pipeline


def pipeline(
    fw: Framework, steps: Pipeline, skip_errors: bool = False, seed: Any = None
) -> Callable[..., Any]:
    """Makes a function of `(images, *others)` that runs `steps` on the images in one call.

    The images are a dense batch, a list of images, or files' contents: a list of bytes, or
    TensorFlow's vector of strings. The function returns one batch, followed by the others, so it
    suits `Dataset.map` after `batch`. With `skip_errors` it drops the images that fail, and the
    same rows of the others. A `Given` parameter is a keyword argument, or an entry of a
    dict among the others. Random parameters follow the framework's seed. It has no gradient.
    """

    def apply(images: Any, /, *others: Any, **given: Any) -> Any:
        for other in others:
            if isinstance(other, Mapping):
                given = {name: other[name] for name in steps.given_names & other.keys()} | given
        is_list = isinstance(images, list | tuple)
        items = {str(i): gather(fw, x) for i, x in enumerate(images if is_list else [images])}
        dtype, shape = _spec_of_items(fw, next(iter(items.values()), b""), is_list)
        count = len(items) if is_list else shape and shape[0]
        dtype, item_shape = steps.item_spec(dtype, None if is_list else shape and shape[1:])
        specs = [
            Spec(dtype, (None if skip_errors else count or None, *(item_shape or ()))),
            Spec(np.dtype(bool), (count or None,)),
        ]

        def on_arrays(seed: Array, **arrays: Any) -> tuple[Array, Array]:
            batch = [arrays.pop(name) for name in items]
            options: dict[str, Any] = {"seed": seed.tolist(), **arrays}
            if not skip_errors:
                result = steps(batch if is_list else batch[0], **options)
                return result, np.ones(len(result), bool)
            result, errors = steps.partial(batch if is_list else batch[0], **options)
            return result, np.array([error is None for error in errors], bool)

        arguments = items | {name: gather(fw, value) for name, value in given.items()}
        arguments["seed"] = fw.random(seed)([4], 0, 2**31 - 1, np.int32)
        result, kept = evaluate(fw, on_arrays, arguments, *specs)
        if skip_errors:
            others = _rows(others, kept)
        return (result, *others) if others else result

    return apply


def _spec_of_items(fw: Framework, first: Any, is_list: bool) -> Spec:
    spec = (
        spec_of(fw, first)
        if fw.is_tensor(first)
        else Spec(np.asarray(first).dtype, np.shape(first))
    )
    if (
        not is_list
        and spec.shape is not None
        and len(spec.shape) != (1 if spec.dtype.kind in "OU" else 4)
    ):
        raise InvalidArgumentError(
            f"the images have shape {list(spec.shape)}; a pipeline takes a batch, so call "
            "Dataset.batch before map"
        )
    return spec


def _rows(value: Any, kept: Tensor) -> Any:
    if isinstance(value, Mapping):
        return {key: _rows(part, kept) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_rows(part, kept) for part in value)
    if isinstance(value, list):
        return [part for part, keeps in zip(value, kept, strict=True) if keeps]
    return value[kept]
