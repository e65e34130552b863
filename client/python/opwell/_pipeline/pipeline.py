"""A chain of steps that is written once, and called on batch after batch."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from opwell._arrays import Array
from opwell._errors import ArgumentTypeError, Error, InvalidArgumentError
from opwell._frameworks.numpy import NumPy
from opwell._pipeline import inputs
from opwell._pipeline.augment import Call, Sample, Targets, ViewResult
from opwell._pipeline.boxes import SanitizeBoxes
from opwell._pipeline.chain import Node, any_transposes
from opwell._pipeline.colors import ColorMethods
from opwell._pipeline.composition import Choice, Nodes, Shuffle, Views, ends_with_views, followed_by
from opwell._pipeline.crops import CropMethods
from opwell._pipeline.draws import require_probability
from opwell._pipeline.masks import is_file
from opwell._pipeline.mixing import MixingMethods, mixes_in
from opwell._pipeline.policies import PolicyMethods
from opwell._pipeline.requests import FILE_AXES, input_axes
from opwell._pipeline.samples import Samples
from opwell._pipeline.sheet import draw_sheet
from opwell._pipeline.stage import Constant, Stage
from opwell._pipeline.stream import StreamMethods
from opwell._pipeline.targets import find_targets
from opwell._pipeline.traits import Traits, ViewSpec, view_specs
from opwell._pipeline.warps import WarpMethods
from opwell._request import Output, Result, Step
from opwell._schemas import IMAGE_AXES, SCHEMAS
from opwell._specs import Shape, Spec, UnknownValueError
from opwell._transport.client import Client
from opwell._transport.default import default_client

Images = Array | Sequence["Array | bytes | str | os.PathLike[str]"] | Output
"""A dense batch; a list of images, of files' contents, or of paths; or a call's output."""
_NUMPY = NumPy()
_DECODE_RGB = Stage(Constant(Step("decode_image", {"channels": 3})))
_MOST_SHUFFLED = 8


@dataclass(frozen=True)
class Pipeline(ColorMethods, CropMethods, MixingMethods, PolicyMethods, StreamMethods, WarpMethods):
    """Steps that run as one call. Each method returns a longer pipeline.

    The methods take the arguments of the functions in `opwell.steps`. Any argument that may have a
    value for each image can be a `Uniform`, a `Chance` or a `Given`. The client draws the values.

        train = (
            opwell.Pipeline()
            .decode_image(channels=3)
            .random_resized_crop(224)
            .rotate(opwell.Uniform(-0.3, 0.3), "bilinear")
            .normalize(127.5, 127.5, dtype="float16")
        )
        batch = train(paths)

    Args:
        layout: of the arrays that it is given. With "channels_first" it returns that layout too.
            By default they are channels-last, and a shape that looks otherwise is an error.
    """

    layout: str | None = None
    _nodes: Nodes = dataclasses.field(default=(), kw_only=True)
    # These two come from a torchvision transform. The steps themselves are channels-last.
    _decodes_files: bool = dataclasses.field(default=False, kw_only=True)
    _returns_channels_first: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.layout not in inputs.LAYOUTS:
            raise InvalidArgumentError(
                f'layout is {self.layout!r}; it must be "channels_last" or "channels_first"'
            )

    @staticmethod
    def from_torchvision(transform: Any) -> Pipeline:
        """Converts a v1 or v2 transform. One that Opwell cannot match is an error that names it.

        The pipeline takes files, which it decodes to RGB, or channels-last images. It gives what
        the transform gives for uint8 tensors, batched and channels first.
        """
        from opwell._torchvision import convert  # noqa: PLC0415

        return convert(transform).then(Pipeline(_decodes_files=True, _returns_channels_first=True))

    def then(
        self, step: Step | Pipeline | Callable[..., Step], /, *args: Any, **kwargs: Any
    ) -> Pipeline:
        """Adds a step, a pipeline's steps, or what `step(*args, **kwargs)` gives at each call."""
        if isinstance(step, Step | Pipeline) and (args or kwargs):
            raise ArgumentTypeError("then takes further arguments only with a step's builder")
        if isinstance(step, Pipeline):
            return self._extended(step._nodes, [step])
        if not isinstance(step, Step) and not callable(step):
            raise ArgumentTypeError(
                f"then got a {type(step).__name__}; it takes a step, a step's builder or a pipeline"
            )
        return self._add(
            Stage(Constant(step)) if isinstance(step, Step) else Stage(step, args, kwargs)
        )

    def maybe(self, p: float, pipeline: Pipeline) -> Pipeline:
        """Each image takes the pipeline's steps with probability `p`."""
        require_probability(p, "p")
        return self.one_of([pipeline, Pipeline()], [p, 1 - p])

    def one_of(
        self, pipelines: Sequence[Pipeline], weights: Sequence[float] | None = None
    ) -> Pipeline:
        """Each image takes one of the pipelines, with odds that are equal or follow `weights`.

        If one of them has `mixup` or `cutmix`, the whole batch takes the same one.
        """
        branches = _branches(pipelines, "one_of")
        odds = (1.0,) * len(branches) if weights is None else tuple(map(float, weights))
        if len(odds) != len(branches) or min(odds) < 0 or not 0 < sum(odds) < math.inf:
            raise InvalidArgumentError(
                f"weights is {list(odds)}; it must have a number for each of the {len(branches)} "
                "pipelines, none negative and not all zero"
            )
        return self._extended((Choice(branches, odds),), pipelines)

    def random_order(self, pipelines: Sequence[Pipeline]) -> Pipeline:
        """Each image takes all the pipelines, at most 8, in an order of its own."""
        branches = _branches(pipelines, "random_order", may_mix=False)
        if len(branches) > _MOST_SHUFFLED:
            raise InvalidArgumentError(
                f"random_order got {len(branches)} pipelines; the limit is {_MOST_SHUFFLED}"
            )
        return self._extended((Shuffle(branches),), pipelines)

    def views(self, pipelines: Sequence[Pipeline]) -> Pipeline:
        """Gives a list of batches, one from each pipeline, for one upload and one decoding.

        Later steps apply to every view. Each view has its own draws.
        """
        branches = _branches(pipelines, "views", may_mix=False, may_have_views=True)
        node = Views(branches, tuple(each._returns_channels_first for each in pipelines))
        inner = [dataclasses.replace(each, _returns_channels_first=False) for each in pipelines]
        return self._extended((node,), inner)

    def sanitize_boxes(self, min_size: float = 1.0, min_area: float = 1.0) -> Pipeline:
        """Drops the boxes that are empty, or have a smaller side or area, with their labels."""
        return self._add(SanitizeBoxes(min_size, min_area))

    def with_mask_fill(self, fill: int) -> Pipeline:
        """Sets the id that masks get where the steps so far pad or uncover them. By default 0."""
        nodes = tuple(node.with_mask_fill(operator.index(fill)) for node in self._nodes)
        return dataclasses.replace(self, _nodes=nodes)

    @overload
    def __call__(
        self, images: Images, /, *, seed: Any = None, client: Client | None = None, **given: Any
    ) -> Array: ...
    @overload
    def __call__(
        self,
        images: Mapping[str, Any] | Sequence[Any],
        /,
        *,
        seed: Any = None,
        client: Client | None = None,
        **given: Any,
    ) -> Any: ...
    def __call__(
        self, images: Any, /, *, seed: Any = None, client: Client | None = None, **given: Any
    ) -> Any:
        """Returns one dense batch. `seed` is anything that `np.random.default_rng` takes.

        A dict with an "image", or a list of dicts or of (image, label) pairs, comes back as one
        dict or tuple of batches, whose masks, boxes and keypoints have followed the images. After
        `views`, the images are a list of batches.
        """
        return self._on_samples(images, given, seed, client, skips_errors=False)[0]

    def augment(
        self,
        images: Images,
        /,
        *,
        masks: Any = None,
        boxes: Any = None,
        keypoints: Any = None,
        labels: Any = None,
        seed: Any = None,
        client: Client | None = None,
        skip_errors: bool = False,
        ragged: bool = False,
        **given: Any,
    ) -> Sample:
        """Runs the pipeline on images, and moves their targets with them.

        Args:
            images: files or decoded images, as for a call.
            masks: one for each image, of its size: arrays, or files that `decode_mask` reads.
            boxes: a [K, 4] array for each image, of x1, y1, x2 and y2 in pixels.
            keypoints: a [K, 2] or [K, joints, 2] array for each image, of x and y.
            labels: one for each image, or an array for each image with one for each box.
            seed: as for a call.
            client: by default `opwell.default_client()`.
            skip_errors: leave out the images that fail, and their targets.
            ragged: return the images and masks as lists, so that their sizes may differ.
            given: the values of the pipeline's `Given` parameters.
        """
        named = {"masks": masks, "boxes": boxes, "keypoints": keypoints, "labels": labels}
        targets = {name: value for name, value in named.items() if value is not None}
        call = self._call(images, given, seed, client, skip_errors, is_dense=not ragged)
        views = call.views(targets, with_matrices=True, ragged=ragged)
        return Sample(
            self._per_view([view.images for view in views]),
            matrices=self._per_view([view.matrices for view in views]),
            errors=call.error_list(),
            **{name: self._target(views, name) for name in targets},
        )

    def sheet(self, images: Images, /, *, draws: int = 6, seed: Any = None, **more: Any) -> Array:
        """Returns a uint8 RGB picture with a row for each image, and `draws` samples in each row.

        It takes the arguments of `augment`, and draws the masks, boxes and keypoints.
        """
        items, generator = inputs.as_items(images), np.random.default_rng(seed)
        if draws < 1 or not len(items):
            raise InvalidArgumentError("a sheet needs at least one image and one draw")
        for mix in self._traits.mixes[:1]:
            more.setdefault("labels", np.zeros((len(items), mix.num_classes or 1)))
        samples = [self.augment(items, seed=generator, ragged=True, **more) for _ in range(draws)]
        return draw_sheet(samples, self._traits.has_views)

    def run(
        self,
        images: Images,
        /,
        *,
        seed: Any = None,
        client: Client | None = None,
        partial_results: bool = False,
        **given: Any,
    ) -> Result:
        """Like `Client.run`, so the images may come out in different sizes.

        The result has an output for each view.
        """
        if self._traits.mixes:
            raise InvalidArgumentError("run returns no labels, so it cannot mix; call augment")
        samples = Samples.of(_NUMPY, images)
        given = samples.given(self.given_names) | given
        return self._call(samples.images, given, seed, client, partial_results, False).result()

    def partial(
        self, images: Any, /, *, seed: Any = None, client: Client | None = None, **given: Any
    ) -> tuple[Any, list[Error | None]]:
        """Returns one dense batch of the images that worked, and each image's error or None."""
        return self._on_samples(images, given, seed, client, skips_errors=True)

    @property
    def given_names(self) -> set[str]:
        """The names of the keyword arguments that a call needs."""
        return self._traits.given_names

    @property
    def takes_files(self) -> bool:
        """Whether it decodes files. One from a torchvision transform takes images too."""
        return self._decodes_files or input_axes(self._traits.first_op, None) == FILE_AXES

    def item_spec(self, dtype: np.dtype[Any], shape: Shape, /, **given: Spec) -> Spec:
        """Returns a result's dtype and what is known of its shape, from those of one input.

        After `views`, it is that of the first view.
        """
        return self._view_specs(dtype, shape, given)[0].spec

    @functools.cached_property
    def _traits(self) -> Traits:
        return Traits(self._nodes)

    @property
    def _is_transposed(self) -> bool:
        return any_transposes(self._nodes)

    def _empty(self) -> Pipeline:
        return Pipeline()

    def _add(self, node: Node) -> Pipeline:
        return self._extended((node,), [])

    def _extended(self, nodes: Nodes, sources: Sequence[Pipeline]) -> Pipeline:
        """Adds nodes that were taken from these pipelines."""
        every = [self, *sources]
        if len(layouts := list(dict.fromkeys(x.layout for x in every if x.layout))) > 1:
            raise InvalidArgumentError(f"the pipelines' layouts are {layouts[0]} and {layouts[1]}")
        if ends_with_views(self._nodes) and mixes_in(nodes):
            raise InvalidArgumentError("mixup and cutmix must come before views")
        channels_first = any(each._returns_channels_first for each in every)
        return Pipeline(
            layouts[0] if layouts else None,
            _nodes=followed_by(self._nodes, nodes, channels_first),
            _decodes_files=any(each._decodes_files for each in every),
            _returns_channels_first=channels_first,
        )

    def _nodes_for(self, items: Any) -> Nodes:
        are_files = isinstance(items, list) and (not items or any(map(is_file, items)))
        return self._with_decoding() if are_files else self._nodes

    def _with_decoding(self) -> Nodes:
        needs_it = self._decodes_files and input_axes(self._traits.first_op, None) != FILE_AXES
        return (_DECODE_RGB, *self._nodes) if needs_it else self._nodes

    def _call(
        self,
        images: Any,
        given: Mapping[str, Any],
        seed: Any,
        client: Client | None,
        skips_errors: bool,
        is_dense: bool = True,
    ) -> Call:
        if unknown := given.keys() - self.given_names:
            raise ArgumentTypeError(f"the pipeline takes no argument {', '.join(sorted(unknown))}")
        items = inputs.as_items(images)
        if is_dense and self._traits.chooses:
            self._require_agreeing_choices(items)
        return Call(self, items, given, seed, client or default_client(), skips_errors)

    def _require_agreeing_choices(self, items: Any) -> None:
        """Fails for every batch, and not only for one whose images happen to choose differently."""
        first = items[0] if len(items) else b""
        if is_file(first):
            item = Spec(np.dtype(object), ())
        else:
            first = np.asarray(first)
            is_dense = isinstance(items, np.ndarray)
            item = Spec(first.dtype, first.shape if is_dense else (None,) * first.ndim)
        if item not in self._agreeing and all(x.op in SCHEMAS for x in self._traits.steps):
            with contextlib.suppress(UnknownValueError):
                self._view_specs(*item, {})
            self._agreeing.add(item)

    @functools.cached_property
    def _agreeing(self) -> set[Spec]:
        return set()

    def _on_samples(
        self,
        batch: Any,
        given: Mapping[str, Any],
        seed: Any,
        client: Client | None,
        skips_errors: bool,
        ragged: bool = False,
    ) -> tuple[Any, list[Error | None]]:
        samples = Samples.of(_NUMPY, batch)
        given = {**samples.given(self.given_names), **given}
        places = find_targets(samples, self._traits)
        targets: Targets = {name: samples.column(place) for name, place in places.items()}
        call = self._call(samples.images, given, seed, client, skips_errors, is_dense=not ragged)
        views, errors = call.views(targets, ragged=ragged), call.error_list()
        kept = np.array([error is None for error in errors]) if call.errors else None
        changed = {place: self._target(views, name) for name, place in places.items()}
        return samples.joined(self._per_view([x.images for x in views]), kept, changed), errors

    def _per_view(self, values: list[Any]) -> Any:
        return values if self._traits.has_views else values[0]

    def _target(self, views: Sequence[ViewResult], name: str) -> Any:
        if name == "labels" and not self._traits.drops_boxes:
            return views[0].targets[name]
        return self._per_view([view.targets[name] for view in views])

    def _view_specs(
        self, dtype: np.dtype[Any], shape: Shape, given: Mapping[str, Spec]
    ) -> list[ViewSpec]:
        nodes = self._with_decoding() if dtype.kind in "OSU" else self._nodes
        item = Spec(dtype, shape)
        return view_specs(nodes, self.layout, self._returns_channels_first, item, given)

    def _require_batch(self, dtype: np.dtype[Any], shape: Shape) -> None:
        """For a dense batch in a trace, which must find the mistake without running."""
        are_files = self._decodes_files and dtype.kind in "OSU"
        if not are_files and input_axes(self._traits.first_op, self.layout) == IMAGE_AXES:
            inputs.require_image_batch(shape, self.layout)
        elif shape == ():
            raise inputs.unbatched(shape)


def _branches(
    pipelines: Sequence[Pipeline], method: str, may_mix: bool = True, may_have_views: bool = False
) -> tuple[Nodes, ...]:
    if not isinstance(pipelines, Sequence) or not all(isinstance(x, Pipeline) for x in pipelines):
        raise ArgumentTypeError(f"{method} takes a list of pipelines, such as Pipeline().invert()")
    if not pipelines:
        raise InvalidArgumentError(f"{method} got no pipelines")
    for traits in (each._traits for each in pipelines):
        if input_axes(traits.first_op, None) == FILE_AXES:
            raise InvalidArgumentError(f"{traits.first_op} must come before {method}, not in it")
        if traits.mixes and not may_mix:
            raise InvalidArgumentError(f"mixup and cutmix must come before {method}, not in it")
        if traits.has_views and not may_have_views:
            raise InvalidArgumentError(f"views cannot be in {method}, as every image needs them")
    return tuple(each._nodes for each in pipelines)
