"""Each torchvision class's converter, by the class's name."""

from collections.abc import Callable
from typing import Any

from opwell._errors import Error, InvalidArgumentError
from opwell._pipeline.pipeline import Pipeline

Converter = Callable[[Any], Pipeline]
CONVERTERS: dict[str, Converter] = {}
_PACKAGES = ("torchvision.", "torch.nn.")


class NotConvertibleError(InvalidArgumentError):
    """Its message already names the transform."""


def converts(*names: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def convert(transform: Any) -> Pipeline:
    """The steps alone, channels-last. A subclass is refused, since it may do anything."""
    if isinstance(transform, Pipeline):
        return transform
    kind = type(transform)
    if not kind.__module__.startswith(_PACKAGES) or kind.__name__ not in CONVERTERS:
        name = getattr(transform, "__qualname__", kind.__qualname__)
        raise NotConvertibleError(
            f"from_torchvision cannot convert {name}, from {kind.__module__}. Write it with "
            "Pipeline's methods, or apply it to the batch afterwards"
        )
    try:
        return CONVERTERS[kind.__name__](transform)
    except NotConvertibleError:
        raise
    except Error as error:
        raise NotConvertibleError(
            f"from_torchvision cannot convert {kind.__name__}: {error}"
        ) from None
