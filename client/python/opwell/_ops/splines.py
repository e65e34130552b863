"""Polyharmonic splines."""

from __future__ import annotations

import dataclasses
from types import SimpleNamespace
from typing import Any

import numpy as np

from opwell._arrays import Array, as_floats, widened
from opwell._frameworks.arguments import Axes, spec_of
from opwell._frameworks.autodiff import Arguments, attach, evaluate
from opwell._frameworks.base import Framework, Runner, Task, Tensor, TensorLike
from opwell._ops.layouts import IMAGES, Layout
from opwell._ops.op import Call, Op, Rule, at_input
from opwell._ops.registry import public
from opwell._ops.sampling import DENSE_WARP
from opwell._schemas import require_dtype
from opwell._specs import Shape, Spec

_SOURCE, _DEST = "source_control_point_locations", "dest_control_point_locations"


def _check_spline(fw: Framework, a: SimpleNamespace) -> Shape:
    axes = Axes()
    axes.match(fw.shape(a.input), "query_points", "b m d")
    for name, pattern in (("train_points", "b|1 n d"), ("train_values", "b|1 n k")):
        dtype, shape = spec_of(fw, getattr(a, name))
        require_dtype("interpolate_spline", dtype, name)
        axes.match(shape, name, pattern)
    return axes.shape("b m d")


_SPLINE = Op(
    "interpolate_spline",
    Layout(2, (3,)),
    linear={"train_values": at_input(output="train_values")},
    nonlinear={
        "train_points": at_input(output="train_points"),
        "input": at_input(output="query_points"),
    },
    check=_check_spline,
    floats={"train_points": 3, "train_values": 3},
)


@public("image.interpolate_spline")
def interpolate_spline(
    fw: Framework,
    train_points: TensorLike,
    train_values: TensorLike,
    query_points: TensorLike,
    order: TensorLike,
    regularization_weight: TensorLike = 0.0,
    name: str | None = "interpolate_spline",
) -> Tensor:
    """Fits `[b, n, k]` values at `[b, n, d]` points, and evaluates at `[b, m, d]`: `[b, m, k]`.

    Order 2 is the thin-plate spline. The work is in float64, and the result in the queries' dtype.
    """
    queries = query_points if fw.has_tensors else as_floats(query_points, "query_points")
    fit = {"order": order, "regularization_weight": regularization_weight}
    return _SPLINE(fw, queries, train_points=train_points, train_values=train_values, **fit)


def _for_control_points(output: str) -> Rule:
    def rule(g: Array, call: Call) -> Array:
        flow = widened(g)
        return call.replace(input=flow).run_gradient(flow, "points", output)

    return rule


def _check_control_points(fw: Framework, a: SimpleNamespace) -> Shape:
    axes, shape = Axes(), fw.shape(a.input)
    IMAGES.require(shape)
    pattern = shape and {2: "H W", 3: "H W C", 4: "N H W C"}[len(shape)]
    axes.match(shape, "image", pattern or "")
    for name in (_SOURCE, _DEST):
        count = "N|1" if shape is None or len(shape) == 4 else "1"
        axes.match(fw.shape(getattr(a, name)), name, f"{count} n 2")
    return axes.shape(pattern) if pattern else None


class _SparseWarp(Op):
    """Its result and its rules are those of the flow. The image is the input, warped by that."""

    def apply(self, fw: Framework, arguments: Arguments, shape: Shape = None) -> Tensor:
        return self.warp_and_flow(fw, arguments, shape)[1]

    def warp_and_flow(self, fw: Framework, arguments: Arguments, shape: Shape) -> list[Tensor]:
        def specs() -> list[Spec]:
            warped, flow = self.specs(fw, arguments, shape)
            sizes = flow.shape or (None, None, None, 2)
            return [warped, Spec(flow.dtype, (1,) * (4 - len(sizes)) + sizes)]

        def with_gradients(results: list[Tensor]) -> list[Tensor]:
            flow = attach(fw, self, results[1], arguments)
            by_flow = {"input": arguments["input"], "flow": flow}
            return [attach(fw, _WARP_BY_FLOW, results[0], by_flow), flow]

        def by_daemon(given: Arguments) -> list[Tensor]:
            return evaluate(fw, _warp_and_flow, given, specs)

        names = ["input", *self.nonlinear]
        task = Task(self.name, self.layout, arguments, names, specs, by_daemon, with_gradients)
        return fw.compute(task)


_WARP_BY_FLOW = dataclasses.replace(DENSE_WARP, layout=IMAGES)
_SPARSE_WARP = _SparseWarp(
    "sparse_image_warp",
    nonlinear={_SOURCE: _for_control_points("source"), _DEST: _for_control_points("dest")},
    check=_check_control_points,
    floats={_SOURCE: 3, _DEST: 3},
)


@public("image.sparse_image_warp")
def sparse_image_warp(
    fw: Framework,
    image: TensorLike,
    source_control_point_locations: TensorLike,
    dest_control_point_locations: TensorLike,
    interpolation_order: TensorLike = 2,
    regularization_weight: TensorLike = 0.0,
    num_boundary_points: TensorLike = 0,
    name: str | None = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """Moves `[N or 1, n, 2]` points (y, x) to new places, and the rest along with them by a spline.

    `num_boundary_points` along each edge stay in place; 1 pins the corners. Returns the warped
    images, and their `[N, H, W, 2]` flow as `dense_image_warp` takes it.
    """
    parameters = {
        _SOURCE: source_control_point_locations,
        _DEST: dest_control_point_locations,
        "interpolation_order": interpolation_order,
        "regularization_weight": regularization_weight,
        "num_boundary_points": num_boundary_points,
    }
    warped, flow = _SPARSE_WARP.warp_and_flow(fw, *_SPARSE_WARP.checked(fw, image, parameters))
    return warped, flow


def _warp_and_flow(client: Runner, given: dict[str, Any]) -> list[Array]:
    image = np.asarray(given.pop("input"))
    IMAGES.require(image.shape)
    step = _SPARSE_WARP.step(given)
    result = client.run(IMAGES.to_items(image, image), [step], outputs=["images", "flow"])
    return [IMAGES.from_items(result.outputs[0].dense(), image), result.outputs[1].dense()]
