"""What the classes that give `Pipeline` its methods may call on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from opwell._pipeline.methods import StepMethods

if TYPE_CHECKING:
    from opwell._pipeline.chain import Node
    from opwell._pipeline.pipeline import Pipeline
    from opwell._request import Step


class Mixin(StepMethods):
    if TYPE_CHECKING:

        def then(
            self, step: Step | Pipeline | Callable[..., Step], /, *args: Any, **kwargs: Any
        ) -> Pipeline: ...
        def maybe(self, p: float, pipeline: Pipeline) -> Pipeline: ...
        def one_of(
            self, pipelines: Sequence[Pipeline], weights: Sequence[float] | None = None
        ) -> Pipeline: ...
        def views(self, pipelines: Sequence[Pipeline]) -> Pipeline: ...
        def _add(self, node: Node) -> Pipeline: ...
        def _empty(self) -> Pipeline: ...
        @property
        def _is_transposed(self) -> bool: ...
