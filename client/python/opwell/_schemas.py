"""The daemon's op schemas, as `opwell ops --json` prints them. scripts/generate.py saves them."""

import functools
import json
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwell._errors import ArgumentTypeError

IMAGE_AXES = ["height", "width", "channels"]


@dataclass(frozen=True)
class Attr:
    """A setting that holds for every item of a step."""

    name: str
    doc: str
    type: str
    choices: Sequence[str] = ()
    length: int = 0
    default: Any = None


@dataclass(frozen=True)
class Arg:
    """A "parameter" or a "data" tensor, with a value for each item. In `shape`, -1 is any size."""

    name: str
    doc: str
    kind: str
    shape: list[int]
    default: Any = None
    integer: bool = False


@dataclass(frozen=True)
class Output:
    """opwell.proto describes the `dtype` and `shape` rules."""

    name: str
    doc: str
    dtype: Sequence[Mapping[str, Any]] = ()
    shape: str = ""
    axes: Sequence[str] = ()
    continues_from: str = ""


class Schema:
    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.name: str = fields["name"]
        self.doc: str = fields["doc"]
        self.input_axes: list[str] = fields["input_axes"]
        self.dtypes: list[str] = fields["dtypes"]
        self.moves_pixels: bool = fields.get("moves_pixels", False)
        self.args = {arg["name"]: Arg(**arg) for arg in fields["args"]}
        self.attrs = {attr["name"]: Attr(**attr) for attr in fields["attrs"]}
        self.outputs = [Output(**output) for output in fields["outputs"]]


SCHEMAS = {
    fields["name"]: Schema(fields)
    for fields in json.loads(pkgutil.get_data("opwell", "_schemas.json") or b"")
}


@functools.cache
def require_dtype(op: str, dtype: np.dtype[Any], name: str = "the input") -> None:
    """The daemon checks this too, but its error would not be a TypeError."""
    if dtype.name not in (dtypes := SCHEMAS[op].dtypes):
        raise ArgumentTypeError(
            f"{op}: {name}'s dtype is {dtype}; it must be one of {', '.join(dtypes)}"
        )
