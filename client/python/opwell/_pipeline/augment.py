"""One call of a pipeline: its images, and the targets that follow them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from opwell._arrays import Array
from opwell._errors import Error, InvalidArgumentError
from opwell._pipeline.boxes import Geometry, checked_points, moved_boxes, moved_keypoints, product
from opwell._pipeline.chain import Chain, Streams, View
from opwell._pipeline.composition import Nodes, ends_with_views
from opwell._pipeline.masks import Masks, require_masks_can_follow
from opwell._pipeline.mixing import Mix, split_at_mixing
from opwell._pipeline.requests import Inputs, view_outputs
from opwell._pipeline.samples import rows_of
from opwell._request import Output, OutputRef, Result
from opwell._transport.client import Client

if TYPE_CHECKING:
    from opwell._pipeline.pipeline import Pipeline

Targets = dict[str, Any]
"""Has "boxes", "keypoints" and "labels" if there are any. Every other entry is masks."""
POINTS = ("boxes", "keypoints")


@dataclass(frozen=True)
class Sample:
    """A batch with its targets. A target that was not given is None.

    After `views`, every field except `errors` is a list with an entry for each view. The labels
    are an exception, unless the pipeline drops boxes.
    """

    images: Any
    masks: Any = None
    boxes: Any = None
    """A [K, 4] array for each image: x1, y1, x2 and y2 in pixels, clipped to the image."""
    keypoints: Any = None
    labels: Any = None
    """As given, less those of dropped boxes. After mixing they are [N, classes] probabilities."""
    matrices: Any = None
    """[N, 3, 3]. Each maps a point (x, y, 1) of an input to its result, as boxes are mapped."""
    errors: Sequence[Error | None] = ()
    """Each input's error or None. An input that failed is in no other field."""


@dataclass
class ViewResult:
    images: Any
    matrices: Array | None = None
    targets: Targets = field(default_factory=dict)


def are_per_box(labels: Any) -> bool:
    return len(labels) > 0 and all(np.ndim(each) > 0 for each in labels)


class Call:
    def __init__(
        self,
        pipeline: Pipeline,
        items: Any,
        given: Mapping[str, Any],
        seed: Any,
        client: Client,
        skips_errors: bool,
    ) -> None:
        self._pipeline, self._items, self._given = pipeline, items, given
        self._client, self._skips_errors = client, skips_errors
        self._streams, self._count = Streams(seed), len(items)
        self.errors: dict[int, Error] = {}
        nodes = pipeline._nodes_for(items)
        first, *self._mixing = split_at_mixing(nodes, self._streams)
        self._chain = Chain(self._count, self._streams, given)
        self._build(self._chain, first[1], is_last=not self._mixing)
        self._inputs = Inputs(items, self._chain, pipeline.layout, pipeline._traits.is_random)

    def result(self) -> Result:
        """Of a pipeline that does not mix. Failed items stay in it."""
        result = self._inputs.run(self._client, self._chain, [], self._skips_errors)
        result.outputs[:] = [
            self._inputs.arranged(output, view.is_transposed)
            for output, view in zip(result.outputs, self._chain.views, strict=True)
        ]
        return result

    def error_list(self) -> list[Error | None]:
        return list(map(self.errors.get, range(self._count)))

    def views(
        self, targets: Targets, with_matrices: bool = False, ragged: bool = False
    ) -> list[ViewResult]:
        """Failed items are left out, and `errors` has them."""
        targets = self._checked(targets)
        masks = {name: x for name, x in targets.items() if isinstance(x, Masks)}
        has_moving_targets = bool(targets.keys() - {"labels"})
        has_geometry = with_matrices or has_moving_targets
        chain, sizes = self._chain, np.empty((0, 2))
        if has_moving_targets and not self._inputs.are_files:
            sizes = self._inputs.sizes()
            self._check_mask_sizes(masks, sizes)

        steps = _steps_with_geometry(chain, self._inputs.are_files) if has_geometry else []
        asked: list[OutputRef] = [(step, "geometry") for step in steps]
        result = self._inputs.run(self._client, chain, asked, self._skips_errors)
        self.errors = result.errors | self.errors
        geometry = _geometry_of(result, steps)
        if has_geometry and self._inputs.are_files:
            sizes = geometry[0].sizes
            self._check_mask_sizes(masks, sizes)
        moved = {name: self._moved_masks(x, sizes) for name, x in masks.items()}

        self._kept = [i for i in range(self._count) if i not in self.errors]
        views = []
        for index, view in enumerate(chain.views):
            own = self._moved_points(targets, view, geometry, sizes)
            stays = own.pop("stays", None)
            for name, outputs in moved.items():
                kept = self._kept_items(outputs[index])
                if masks[name].are_instances:
                    own[name] = [np.asarray(x)[y] for x, y in zip(kept, stays, strict=True)]
                else:
                    own[name] = self._joined(kept, ragged, None)
            matrices = self._matrices(view, geometry) if with_matrices else None
            views.append(ViewResult(self._kept_items(result.outputs[index]), matrices, own))

        transposed = [view.is_transposed for view in chain.views]
        if self._mixing and self._kept:
            views, transposed = self._mixed(views[0], transposed[0])
        for index, view_result in enumerate(views):
            images = self._inputs.arranged(view_result.images, transposed[index])
            view_result.images = self._joined(images, ragged, index)
        return views

    def _build(self, chain: Chain, nodes: Nodes, is_last: bool) -> None:
        for node in nodes:
            node.add_to(chain)
        if not ends_with_views(nodes):
            chain.end_view(is_last and self._pipeline._returns_channels_first)

    def _checked(self, targets: Targets) -> Targets:
        traits, checked = self._pipeline._traits, Targets()
        if traits.mixes and (others := targets.keys() - {"labels"}):
            raise InvalidArgumentError(f"{min(others)} cannot follow mixup or cutmix")
        for name in POINTS:
            if name in targets:
                checked[name] = checked_points(targets[name], name, self._count)
        for name in targets.keys() - {*POINTS, "labels"}:
            require_masks_can_follow(traits.steps)
            if self._chain.steps[0].attrs.get("min_size"):
                raise InvalidArgumentError("masks cannot follow decode_image with min_size")
            checked[name] = Masks(targets[name], self._count, checked.get("boxes"))
        labels = targets.get("labels")
        for mix in traits.mixes:
            labels = mix.soft_labels(labels, self._count)
        if labels is None:
            return checked
        if len(labels) != self._count:
            raise InvalidArgumentError(
                f"labels has {len(labels)} entries; it must have one for each of the "
                f"{self._count} images"
            )
        if traits.drops_boxes and "boxes" in checked and are_per_box(labels):
            for index, (own, boxes) in enumerate(zip(labels, checked["boxes"], strict=True)):
                if len(own) != len(boxes):
                    raise InvalidArgumentError(
                        f"item {index} has {len(boxes)} boxes, but {len(own)} labels"
                    )
        return checked | {"labels": labels}

    def _fail(self, errors: Mapping[int, Error]) -> None:
        if errors and not self._skips_errors:
            raise errors[min(errors)]
        self.errors = {**errors, **self.errors}

    def _check_mask_sizes(self, masks: Mapping[str, Masks], sizes: Array) -> None:
        for each in masks.values():
            self._fail(each.size_errors(sizes, self.errors))

    def _moved_masks(self, masks: Masks, sizes: Array) -> list[Output]:
        outputs, errors = masks.move(self._chain, sizes, self._client, self._skips_errors)
        self._fail(errors)
        return outputs

    def _moved_points(
        self, targets: Targets, view: View, geometry: Mapping[int, Geometry], sizes: Array
    ) -> Targets:
        """Also the labels, and under "stays" which of each image's boxes were not dropped."""
        moved = {"labels": targets["labels"]} if "labels" in targets else {}
        # A failed item has a matrix of zeros.
        with np.errstate(divide="ignore", invalid="ignore"):
            if "keypoints" in targets:
                moved["keypoints"] = moved_keypoints(targets["keypoints"], view, geometry)
            if "boxes" in targets:
                moved["boxes"], moved["stays"] = moved_boxes(
                    targets["boxes"], view, geometry, sizes
                )
        if "boxes" in targets and self._pipeline._traits.drops_boxes:
            stays = moved["stays"]
            for name in moved.keys() - {"stays"}:
                if name == "labels" and not are_per_box(moved[name]):
                    continue
                # Keypoints belong to boxes only if they are [K, joints, 2].
                moved[name] = [
                    np.asarray(x)[y] if name != "keypoints" or x.shape[:-2] == y.shape else x
                    for x, y in zip(moved[name], stays, strict=True)
                ]
        return {name: self._kept_rows(values) for name, values in moved.items()}

    def _matrices(self, view: View, geometry: Mapping[int, Geometry]) -> Array:
        steps = (geometry[x.position] for x in view.links if x.position in geometry)
        matrices: Array = self._kept_rows(product(steps, np.tile(np.eye(3), (self._count, 1, 1))))
        return matrices

    def _mixed(self, view: ViewResult, is_transposed: bool) -> tuple[list[ViewResult], list[bool]]:
        count, views = len(self._kept), [view]
        given = {
            name: self._kept_rows(x) if np.shape(x)[:1] == (self._count,) else x
            for name, x in self._given.items()
        }
        for index, (mix, nodes) in enumerate(self._mixing):
            assert isinstance(mix, Mix)
            view = views[0]
            _require_one_shape(view.images)
            partners = view.images.select([count - 1, *range(count - 1)])
            step, share = mix.draw(self._streams.next(type(mix).__name__), partners, is_transposed)
            chain = Chain(count, self._streams, given)
            chain.add(step)
            self._build(chain, nodes, index == len(self._mixing) - 1 and not is_transposed)
            steps = [] if view.matrices is None else _steps_with_geometry(chain, False)
            outputs = [*view_outputs(chain), *((step, "geometry") for step in steps)]
            result = self._client.run(view.images, chain.steps, outputs=outputs)
            geometry, labels = _geometry_of(result, steps), view.targets["labels"]
            targets = {"labels": share * labels + (1 - share) * np.roll(labels, 1, 0)}
            views = [
                ViewResult(x, view.matrices, targets) for x in result.outputs[: len(chain.views)]
            ]
            for each, path in zip(views, chain.views, strict=True):
                if each.matrices is not None:
                    each.matrices = product(
                        (geometry[x.position] for x in path.moves), each.matrices
                    )
            transposed = [is_transposed or path.is_transposed for path in chain.views]
            is_transposed = transposed[0]
        return views, transposed

    def _kept_items(self, output: Output) -> Output:
        return output.select(self._kept) if self.errors else output

    def _kept_rows(self, values: Any) -> Any:
        if not self.errors:
            return values
        kept = np.array([i not in self.errors for i in range(self._count)])
        return rows_of(values, kept, holds_rows=True)

    def _joined(self, output: Output, ragged: bool, view: int | None) -> Any:
        """`view` is None for masks."""
        if ragged:
            return list(output)
        if self._kept or not self._count:
            return output.dense()
        if view is None:
            return np.empty((0, 0, 0), np.int32)
        first = np.asarray(b"" if self._inputs.are_files else self._items[0])
        dtype, shape = self._pipeline._view_specs(first.dtype, first.shape, {})[view].spec
        return np.empty((0, *(size or 0 for size in shape or ())), dtype)


def _steps_with_geometry(chain: Chain, decodes: bool) -> list[int]:
    moving = {link.position for view in chain.views for link in view.moves}
    return sorted(moving | {0} if decodes else moving)


def _geometry_of(result: Result, steps: list[int]) -> dict[int, Geometry]:
    outputs = result.outputs[len(result.outputs) - len(steps) :]
    return {x: Geometry.of(y.dense()) for x, y in zip(steps, outputs, strict=True)}


def _require_one_shape(images: Output) -> None:
    if len(shapes := {batch.shape[1:] for batch in images._batches}) > 1:
        first, second = sorted(shapes)[:2]
        raise InvalidArgumentError(
            f"images of shapes {list(first)} and {list(second)} cannot be mixed; crop or resize "
            "them to one size first"
        )
