"""Running a pipeline in the background, and over many batches."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any

import numpy as np

from opwell._device import Card, find_card, upload
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._frameworks.numpy import generator_for
from opwell._pipeline.mixin import Mixin
from opwell._pipeline.prefetch import DEFAULT_PREFETCH, Stream
from opwell._transport.caller import Caller
from opwell._transport.client import Client
from opwell._transport.default import default_client

_log = logging.getLogger("opwell")


class EveryImageFailedError(InvalidArgumentError):
    """Skipping the images that failed left none."""


class StreamMethods(Mixin):
    def submit(
        self,
        images: Any,
        /,
        *,
        seed: Any = None,
        device: Any = None,
        client: Client | None = None,
        **given: Any,
    ) -> Future[Any]:
        """A call in the background, which can be cancelled. Arrays must not change until it ends.

        With `device`, such as "cuda", the result's arrays are `DeviceArray`s on that GPU.
        """
        card, chosen, batch = _card(device), client or default_client(), _snapshot(images)
        # Another thread must not draw from the caller's generator.
        own_seed = _entropy(seed) if isinstance(seed, np.random.Generator) else seed

        def work(cancellation: Any) -> Any:
            caller = Caller(chosen, card, cancellation)
            return on_card(run_batch(self, batch, given, own_seed, caller), caller)

        return chosen._connected().background.submit(work)

    def stream(
        self,
        batches: Iterable[Any],
        /,
        *,
        prefetch: int = DEFAULT_PREFETCH,
        seed: Any = None,
        device: Any = None,
        skip_errors: bool = False,
        client: Client | None = None,
        **given: Any,
    ) -> Stream:
        """Calls the pipeline on each batch, ahead of the loop, and gives the results in order.

        Args:
            batches: each is what a call takes, such as a list of paths. An array must not change
                until its result has been given.
            prefetch: the number of batches that are prepared ahead.
            seed: repeats the stream. Each batch has its own draws.
            device: such as "cuda" or "cuda:1". The results' arrays are then `DeviceArray`s on that
                GPU, which offer DLPack.
            skip_errors: log and drop the images that fail, and the rest of their samples. A batch
                in which every image fails is still an error.
            client: by default `opwell.default_client()`.
            given: the values of `Given` parameters that are the same for every batch.
        """
        if isinstance(batches, str | bytes | Mapping) or not isinstance(batches, Iterable):
            raise ArgumentTypeError(
                f"batches is a {type(batches).__name__}; it must be an iterable of batches"
            )
        entropy = _entropy(seed)

        def prepare(batch: Any, index: int, caller: Caller) -> Any:
            result = run_batch(self, batch, given, [*entropy, index], caller, skip_errors)
            return on_card(result, caller)

        source = map(_snapshot, batches)
        return Stream(source, prepare, client or default_client(), _card(device), prefetch)


def run_batch(
    pipeline: Any,
    batch: Any,
    given: Mapping[str, Any],
    seed: Any,
    caller: Caller,
    skip_errors: bool = False,
    ragged: bool = False,
) -> Any:
    result, errors = pipeline._on_samples(batch, given, seed, caller, skip_errors, ragged)
    failures = list(filter(None, errors))
    for error in failures:
        _log.warning("skipped an image: %s", error)
    if failures and len(failures) == len(errors):
        raise EveryImageFailedError(f"every image of the batch failed. The first: {failures[0]}")
    return result


def on_card(batch: Any, caller: Caller, least_bytes: int = 0) -> Any:
    """Uploads the arrays of numbers that are not on the caller's GPU yet, if it has one."""
    if (card := caller.card) is None:
        return batch

    def uploaded(value: Any) -> Any:
        return upload(value, card) if is_numbers(value) and value.nbytes >= least_bytes else value

    with caller.timing("upload"):
        return map_leaves(uploaded, batch)


def is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and (
        value.dtype.kind in "biufc" or "float" in value.dtype.name
    )


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Through dicts, lists and tuples."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)([map_leaves(function, part) for part in tree])
    return function(tree)


def _card(device: Any) -> Card | None:
    is_host = device is None or str(getattr(device, "platform", device)) == "cpu"
    return None if is_host else find_card(device)


def _entropy(seed: Any) -> list[int]:
    return [int(word) for word in generator_for(seed).bit_generator.random_raw(2)]


def _snapshot(batch: Any) -> Any:
    """A source may refill one list for each batch."""
    if isinstance(batch, Mapping):
        return {key: _snapshot(column) for key, column in batch.items()}
    return list(batch) if isinstance(batch, list) else batch
