"""A DataLoader whose images the daemon decodes and transforms."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import numbers
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from opwell._device import find_card
from opwell._errors import ArgumentTypeError, InvalidArgumentError
from opwell._frameworks.torch import PyTorch
from opwell._pipeline.pipeline import Pipeline
from opwell._pipeline.prefetch import DEFAULT_PREFETCH, Stream, checked_prefetch
from opwell._pipeline.stream import EveryImageFailedError
from opwell._pipeline.waits import Waits
from opwell._transport.client import Client
from opwell._transport.default import default_client
from opwell.torch import _datasets, _position
from opwell.torch._batches import BatchMaker
from opwell.torch._datasets import Batch
from opwell.torch._position import Position

_log = logging.getLogger("opwell")


class DataLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """PyTorch's DataLoader, with the decoding and the transform done by the daemon.

        loader = opwell.torch.DataLoader(dataset, batch_size=256, shuffle=True, device="cuda")

    It takes PyTorch's arguments. An ImageFolder needs no workers, and gets none. Other datasets'
    workers persist unless `persistent_workers` is False. A `collate_fn` gets the transformed
    samples, in this process.

    Args:
        pipeline: by default the converted `transform` of a torchvision dataset. The samples are
            paths, files' contents or arrays: alone, first in a tuple, or as a dict's "image".
        device: where the batches' tensors are put. Results reach a GPU that the daemon shares
            without leaving it.
        memory_format: of the images: contiguous, or `torch.channels_last`.
        seed: decides the order and the random steps. By default `generator` or
            `torch.manual_seed` does, as in PyTorch. Ranks and epochs differ either way.
        skip_errors: log and drop the samples whose images fail.
        prefetch: the number of batches that are prepared ahead.
        client: by default the default client.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        *args: Any,
        persistent_workers: bool | None = None,
        pipeline: Pipeline | None = None,
        device: Any = None,
        memory_format: Any = torch.contiguous_format,
        seed: int | None = None,
        skip_errors: bool = False,
        prefetch: int = DEFAULT_PREFETCH,
        client: Client | None = None,
        **kwargs: Any,
    ) -> None:
        persists = num_workers > 0 if persistent_workers is None else persistent_workers
        order = (batch_size, shuffle, sampler, batch_sampler)
        super().__init__(
            dataset, *order, num_workers, collate_fn, *args, persistent_workers=persists, **kwargs
        )
        if self.batch_sampler is None:
            raise InvalidArgumentError(
                "batch_size is None, but the loader must make the batches. For a source of whole "
                "batches, use Pipeline.stream"
            )
        if not isinstance(pipeline, Pipeline | None):
            raise ArgumentTypeError(
                f"pipeline is a {type(pipeline).__name__}; it must be an opwell.Pipeline, such as "
                "Pipeline.from_torchvision(transform)"
            )
        if not isinstance(seed, numbers.Integral | None):
            raise ArgumentTypeError(f"seed is {seed!r}; it must be an integer or None")
        if memory_format not in (torch.contiguous_format, torch.channels_last):
            raise InvalidArgumentError(
                f"memory_format is {memory_format}; it must be torch.contiguous_format or "
                "torch.channels_last"
            )
        self.pipeline, self.client, self.skip_errors = pipeline, client, skip_errors
        self.device = None if device is None else torch.device(device)
        self.memory_format, self.prefetch = memory_format, checked_prefetch(prefetch)
        self.seed: int | None = None if seed is None else int(seed)
        self.waits = Waits()
        """How long the latest epoch has waited for its batches, and for what."""

        self._is_folder = _datasets.is_image_folder(_datasets.innermost(dataset))
        if self._steps()._traits.has_views and self._own_collate_fn() is not None:
            raise InvalidArgumentError("a pipeline with views cannot be followed by a collate_fn")
        self._fetcher: _Fetcher | None = None
        self._last_epoch: weakref.ref[_Epoch] | None = None
        self._position = Position()
        self._is_resuming = False
        self._epochs_begun = 0

    def __iter__(self) -> "_Epoch":
        position, is_resuming, self._is_resuming = self._position, self._is_resuming, False
        if not is_resuming and position.random is not None:
            # The last epoch was left early.
            position = Position(position.epoch + 1)
        last = None if self._last_epoch is None else self._last_epoch()
        if last is not None and not last.has_ended:
            # It may go on, and needs its workers.
            self._fetcher = None
        epoch = _Epoch(self, position)
        self._last_epoch = weakref.ref(epoch)
        return epoch

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that the loop took. It has only plain Python values."""
        random = self._position.random or _position.generator_states(self._generators())
        return dataclasses.replace(self._position, seed=self.seed, random=random).saved()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration gives the rest of the saved epoch, or the epoch after a whole one."""
        position = Position.loaded(state)
        states = position.random or {}
        _position.require_usable(states)
        _position.set_generators(self._generators(), states)
        if "torch" not in states:
            position = dataclasses.replace(position, random=None)
        self._position, self._is_resuming, self.seed = position, True, position.seed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fetcher": None, "_last_epoch": None}

    def _steps(self) -> Pipeline:
        """The transform is looked up for each epoch, since programs change it as they train."""
        transform = getattr(_datasets.innermost(self.dataset), "transform", None)
        if self.pipeline is None:
            return _datasets.converted_transform(self.dataset)
        if not self._is_folder:
            return self.pipeline
        if transform is not None:
            raise InvalidArgumentError(
                "the ImageFolder has a transform, and the loader a pipeline; give only one of them"
            )
        takes_files = self.pipeline.takes_files
        return self.pipeline if takes_files else Pipeline().decode_image(3).then(self.pipeline)

    def _own_collate_fn(self) -> Callable[[list[Any]], Any] | None:
        return None if self.collate_fn is torch.utils.data.default_collate else self.collate_fn

    def _generators(self) -> list[torch.Generator]:
        owners = (self, *self._samplers())
        found = (getattr(owner, "generator", None) for owner in owners)
        return list({id(x): x for x in found if isinstance(x, torch.Generator)}.values())

    def _samplers(self) -> list[Any]:
        return [self.batch_sampler, getattr(self.batch_sampler, "sampler", self.sampler)]

    def _fetch(self, indices: Iterator[Any] | None, steps: Pipeline, seed: int) -> Iterator[Batch]:
        """`indices` is None for an iterable dataset."""
        if self._is_folder and indices is not None:
            return map(
                functools.partial(_datasets.folder_batch, self.dataset, self.pipeline is None),
                indices,
            )
        if self._fetcher is None or not self.persistent_workers:
            self._fetcher = _Fetcher(self, _datasets.Gather(steps, self.pipeline is None))
        return self._fetcher.start(indices, seed)


class _Indices:
    """The batch sampler of a fetcher. It gives the batches of the epoch that is under way."""

    current: Iterator[Any] = iter(())

    def __iter__(self) -> Iterator[Any]:
        return self.current


class _Fetcher:
    """A plain DataLoader that calls the dataset, in workers if there are any."""

    def __init__(self, loader: DataLoader, gather: _datasets.Gather) -> None:
        self._indices, self._generator = _Indices(), torch.Generator()
        dataset = loader.dataset
        batching: dict[str, Any] = {"batch_sampler": self._indices}
        if isinstance(dataset, torch.utils.data.IterableDataset):
            batching = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
        names = ("num_workers", "timeout", "worker_init_fn", "multiprocessing_context")
        self._loader = torch.utils.data.DataLoader(
            _datasets.without_transform(dataset) if gather.is_converted else dataset,
            collate_fn=gather,
            generator=self._generator,
            prefetch_factor=loader.prefetch_factor,
            persistent_workers=loader.persistent_workers,
            **{name: getattr(loader, name) for name in names},
            **batching,
        )

    def start(self, indices: Iterator[Any] | None, seed: int) -> Iterator[Batch]:
        self._indices.current = indices or iter(())
        self._generator.manual_seed(seed)
        batches: Iterator[Batch] = iter(self._loader)
        return batches


class _Epoch:
    """The iterator. It keeps the loader's position up to date."""

    def __init__(self, loader: DataLoader, position: Position) -> None:
        self._loader = loader
        self._steps, rank = loader._steps(), PyTorch().rank()
        device = _resolved(loader.device)
        card = find_card(device) if device is not None and device.type == "cuda" else None
        self._checksums: collections.deque[int] = collections.deque()
        source, seed, self._position = self._start(position, rank)
        loader._position = self._position
        self._taken, self._skipped = self._position.batches, list[Exception]()

        pins = loader.pin_memory and card is None and torch.cuda.is_available()
        self._maker = BatchMaker(
            self._steps,
            [seed, rank, position.epoch],
            position.batches,
            loader.skip_errors,
            loader._own_collate_fn(),
            device,
            loader.memory_format,
            torch.cuda.current_device() if pins else None,
        )
        client = loader.client or default_client()
        self._stream = Stream(source, self._maker.prepare, client, card, loader.prefetch)
        if loader._epochs_begun == 0 and (sharing := client._connected().sharing):
            weakref.finalize(loader, sharing.give_back_soon)
        loader._epochs_begun += 1

    @property
    def has_ended(self) -> bool:
        return self._position.random is None

    def __iter__(self) -> "_Epoch":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        while True:
            try:
                prepared = next(self._stream)
            except StopIteration:
                self._finish()
                raise
            except Exception as error:
                self._advance()
                if not isinstance(error, EveryImageFailedError):
                    raise
                self._skipped.append(error.with_traceback(None))
            else:
                self._advance()
                return self._maker.deliver(prepared)

    def _start(self, position: Position, rank: int) -> tuple[Iterator[Batch], int, Position]:
        """Draws as PyTorch's loader does, and passes over the batches that were already taken."""
        loader, generators = self._loader, self._loader._generators()
        sampler = next((x for x in loader._samplers() if hasattr(x, "set_epoch")), None)
        is_iterable = isinstance(loader.dataset, torch.utils.data.IterableDataset)
        owns_globals = position.random is not None or loader.seed is not None
        with _position.globals_restored() if owns_globals else contextlib.nullcontext():
            if position.random is not None:
                _position.set_globals(position.random)
                _position.set_generators(generators, position.random)
                if sampler is not None and position.sampler_epoch is not None:
                    sampler.set_epoch(position.sampler_epoch)
            elif loader.seed is not None:
                _position.seed_globals(loader.seed, position.epoch)
            states = _position.global_states() | _position.generator_states(generators)
            indices = None if is_iterable else iter(loader.batch_sampler)
            draw = torch.empty((), dtype=torch.int64, device="cpu")
            seed = int(draw.random_(generator=loader.generator))
            batches = loader._fetch(None, self._steps, seed) if indices is None else indices
            batches = map(functools.partial(_noted, self._checksums), batches)
            checksum = 0
            for _ in itertools.islice(batches, position.batches):
                checksum = _combined(checksum, self._checksums.popleft())
            # PyTorch's samplers draw when they are asked for the first batch. Others may go on.
            first = list(itertools.islice(batches, 1))
            modules = {type(x).__module__.partition(".")[0] for x in loader._samplers()}
            if loader.seed is not None and modules != {"torch"}:
                batches = _position.with_own_globals(batches, _position.global_states())
            batches = itertools.chain(first, batches)
        # Another rank's state is as good, but its batches were others.
        if rank == position.rank and checksum != position.checksum:
            raise InvalidArgumentError(
                f"cannot resume: the epoch's first {position.batches} batches are not those that "
                "the state was saved after. The dataset, the sampler, the batch size and the "
                "number of ranks must be as they were, and the order must be repeatable"
            )
        epoch = getattr(sampler, "epoch", None)
        started = dataclasses.replace(
            position,
            checksum=checksum,
            rank=rank,
            sampler_epoch=int(epoch) if isinstance(epoch, numbers.Integral) else None,
            random=states,
        )
        return batches if is_iterable else loader._fetch(batches, self._steps, seed), seed, started

    def _advance(self) -> None:
        now = self._position
        checksum = _combined(now.checksum, self._checksums.popleft() if self._checksums else 0)
        self._move_to(dataclasses.replace(now, batches=now.batches + 1, checksum=checksum))

    def _move_to(self, position: Position) -> None:
        # A later iterator, or a loaded state, takes over.
        if self._loader._position is self._position:
            self._loader._position, self._loader.waits = position, self._stream.waits
        self._position = position

    def _finish(self) -> None:
        if self.has_ended:
            return
        batches = self._position.batches - self._taken
        _log.info("epoch %d: %s", self._position.epoch, self._stream.waits)
        self._move_to(Position(self._position.epoch + 1))
        if self._skipped and len(self._skipped) == batches:
            raise InvalidArgumentError(f"in every batch of the epoch, {self._skipped[0]}") from None


def _resolved(device: torch.device | None) -> torch.device | None:
    if device is None or device.type != "cuda" or device.index is not None:
        return device
    if not torch.cuda.is_available():
        raise InvalidArgumentError(f"device is {device}, but PyTorch finds no GPU")
    return torch.device("cuda", torch.cuda.current_device())


def _noted(checksums: collections.deque[int], batch: Batch | Iterable[Any]) -> Any:
    """Takes a batch of indices, or an iterable dataset's samples."""
    if isinstance(batch, Batch):
        checksums.append(batch.checksum)
        return batch
    indices = batch.tolist() if hasattr(batch, "tolist") else list(batch)
    checksums.append(zlib.crc32(repr(indices).encode()))
    return indices


def _combined(checksum: int, batch: int) -> int:
    return zlib.crc32(batch.to_bytes(4, "little"), checksum)
