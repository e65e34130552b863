"""A pipeline as a function of a framework's tensors, for a dataset to map or to collate with."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from opwell._arrays import Array
from opwell._errors import ArgumentTypeError, Error, InvalidArgumentError
from opwell._frameworks.arguments import gather, spec_of, to_tensor
from opwell._frameworks.autodiff import evaluate
from opwell._frameworks.base import Framework
from opwell._pipeline.columns import Column, ResultLayout
from opwell._pipeline.pipeline import Pipeline
from opwell._pipeline.samples import Samples
from opwell._pipeline.seeds import SeedStream
from opwell._pipeline.targets import find_targets, holds_strings, is_mask_file
from opwell._specs import Spec
from opwell._transport.background import Cancellation
from opwell._transport.caller import Caller
from opwell._transport.client import Client
from opwell._transport.files import Packed, PackedFile

_log = logging.getLogger("opwell")
# Every image file has a zero byte, and no path has.
_LONGEST_PATH = 4096
_PATH = re.compile(rb"[^\x00]{0,%d}" % _LONGEST_PATH)
# For fewer, starting the processes that read files does not pay.
_FEWEST_PATHS_FOR_READERS = 32
_EXCERPT = re.compile(r': it starts with ".*"')


class _Column(Column):
    """A vector of strings goes as one array, because TensorFlow holds the GIL to copy strings."""

    def __init__(self, fw: Framework, name: str, value: Any) -> None:
        super().__init__(fw, name, value)
        self._joined: dict[str, Any] = {}
        is_dense = self.has_strings and not (self.is_list or self.is_ragged)
        if is_dense and len(self.first_spec().shape or ()) == 1:
            data, lengths = fw.join_strings(*self.parts.values())
            self._joined = {f"{name}: bytes": data, f"{name}: lengths": lengths}

    @property
    def tensors(self) -> dict[str, Any]:
        return self._joined or self.parts

    def take(self, arrays: dict[str, Any]) -> Any:
        if not self._joined:
            return super().take(arrays)
        data, lengths = map(arrays.pop, self._joined)
        files = Packed(data, lengths.tolist()).files()
        if lengths.max(initial=0) > _LONGEST_PATH:
            return files
        return np.array([file.contents.tobytes() for file in files], object)


class PipelineFunction:
    def __init__(
        self, fw: Framework, steps: Pipeline, skip_errors: bool, seed: Any, paths: bool = False
    ) -> None:
        if not isinstance(steps, Pipeline):
            raise ArgumentTypeError(f"steps is a {type(steps).__name__}; it must be a Pipeline")
        self._fw, self._steps, self._skip_errors, self._paths = fw, steps, skip_errors, paths
        self._entropy = None if seed is None else fw.seed_entropy(seed)
        self._stream, self._rank = SeedStream(), fw.rank()
        self.__name__ = "pipeline"

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is not in the process group.
        return vars(self) | {"_rank": self._fw.rank() or self._rank}

    def __call__(self, images: Any, /, *others: Any, seed: Any = None, **given: Any) -> Any:
        return self._fw.invoke("pipeline", lambda: self._apply(images, others, seed, given))

    def _apply(self, batch: Any, others: tuple[Any, ...], seed: Any, given: dict[str, Any]) -> Any:
        fw, samples = self._fw, Samples.of(self._fw, batch, others)
        given = samples.given(self._steps.given_names) | given
        places = find_targets(samples, self._steps._traits)
        images = _Column(fw, "images", samples.images)
        targets = {name: _Column(fw, name, samples.column(x)) for name, x in places.items()}
        layout = ResultLayout(fw, self._steps._traits, targets)
        # A trace cannot tell whether these are masks, so each batch is looked at.
        unnamed = [x for x in samples.others if holds_strings(x)]
        suspects = [Column(fw, f"other {i}", x) for i, x in enumerate(unnamed)]
        suspects = suspects if self._steps._traits.moves_pixels else []
        has_strings = any(column.has_strings for column in (images, *targets.values()))

        stream: SeedStream | None = None
        if seed is not None:
            seed = fw.seed_entropy(seed)
        else:
            # With the global seed, each trace or eager call starts a stream of its own.
            is_global = self._entropy is None
            stream = SeedStream() if is_global else self._stream
            seed = fw.seed_entropy(None) if is_global else self._entropy

        def on_arrays(client: Any, arrays: dict[str, Any]) -> list[Array]:
            files = self._taken(images, arrays)
            columns = {name: self._taken(column, arrays) for name, column in targets.items()}
            for column in suspects:
                _refuse_unnamed_masks(self._taken(column, arrays), files)
            try:
                seed = self._seed(arrays.pop("seed"), stream)
                with _caller(client, files if images.has_strings else ()) as caller:
                    call = self._steps._call(files, arrays, seed, caller, self._skip_errors)
                    views = call.views(columns)
                return [self._kept(call.error_list()), *layout.arrays(views)]
            except InvalidArgumentError as error:
                # Whoever supplied a path must not learn what a file that is no image holds.
                raise type(error)(_EXCERPT.sub("", str(error))) if has_strings else error from None

        arguments = {x: gather(fw, value) for x, value in (given | {"seed": seed}).items()}
        for column in (images, *targets.values()):
            arguments |= column.tensors
        for suspect in suspects:
            arguments |= suspect.parts
        specs = functools.partial(self._specs, images, layout, given)
        kept, *tensors = evaluate(fw, on_arrays, arguments, specs, pure=False)
        views = layout.views(tensors)
        results = self._steps._per_view([view.images for view in views])
        changed = {place: self._steps._target(views, name) for name, place in places.items()}
        if self._steps._traits.has_views:
            # tf.data would stack a list into one tensor.
            results = tuple(results)
            changed = {x: tuple(y) if isinstance(y, list) else y for x, y in changed.items()}
        return samples.joined(results, kept if self._skip_errors else None, changed)

    def _taken(self, column: Column, arrays: dict[str, Any]) -> Any:
        values = column.take(arrays)
        return _as_paths_if_text(values) if column.has_strings and self._paths else values

    def _seed(self, entropy: Any, stream: SeedStream | None) -> list[int]:
        # Negative seeds are valid in the frameworks, but not in NumPy.
        seed = [int(number) % 2**64 for number in np.ravel(entropy)]
        if stream is None:
            return seed
        worker, epoch = self._fw.worker()
        # A worker that made the stream itself, on importing a module, has no branch of its own.
        place = [self._fw.rank() or self._rank, worker, 0 if stream.branch else epoch]
        return [*seed, *place, *stream.next()]

    @staticmethod
    def _kept(errors: list[Error | None]) -> Array:
        failures = [(i, error) for i, error in enumerate(errors) if error is not None]
        if failures and len(failures) == len(errors):
            raise InvalidArgumentError(f"every image of the batch failed. The first: {errors[0]}")
        for index, error in failures:
            _log.warning("skipped image %d of a batch: %s", index, error)
        return np.array([error is None for error in errors], bool)

    def _specs(self, images: Column, layout: ResultLayout, given: dict[str, Any]) -> list[Spec]:
        known = {x: spec_of(self._fw, to_tensor(self._fw, value, x)) for x, value in given.items()}
        if not images.is_list:
            self._steps._require_batch(*images.first_spec())
        count, item = images.count_and_item()
        views = self._steps._view_specs(*item, known)
        rows = None if self._skip_errors else count
        return [Spec(np.dtype(bool), (count,)), *layout.specs(views, rows)]


@contextlib.contextmanager
def _caller(client: Any, strings: Any) -> Iterator[Any]:
    """A parallel map has a thread for each core, and threads read files slowly together."""
    are_paths = isinstance(strings, list) and len(strings) >= _FEWEST_PATHS_FOR_READERS
    if not (are_paths and isinstance(strings[0], str) and isinstance(client, Client)):
        yield client
        return
    caller = Caller(client, None, Cancellation())
    with caller.turn():
        yield caller


def _refuse_unnamed_masks(strings: Any, images: Any) -> None:
    if np.ndim(strings) != 1 or not len(strings) or not is_mask_file(strings[0]):
        return
    # A sample may carry its own image's path.
    first = images[0].contents.tobytes() if isinstance(images[0], PackedFile) else images[0]
    if not isinstance(first, str | bytes) or first != strings[0]:
        raise InvalidArgumentError(
            "the pipeline moves the images, and the strings beside them are mask files. Pass a "
            'dict with the masks under "mask", so that they follow'
        )


def _as_paths_if_text(strings: Any) -> Any:
    """TensorFlow has one type for a path and for a file's contents."""
    is_batch = not isinstance(strings, bytes) and getattr(strings, "ndim", 1) == 1
    if is_batch and all(isinstance(x, bytes) and _PATH.fullmatch(x) for x in strings):
        return [os.fsdecode(path) for path in strings]
    return strings
