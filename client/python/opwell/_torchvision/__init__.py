"""Converting torchvision's transforms to pipelines, without importing torch."""

from opwell._torchvision import colors, containers, crops, recipes, warps  # noqa: F401
from opwell._torchvision.registry import convert

__all__ = ["convert"]
