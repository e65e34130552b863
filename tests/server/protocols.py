"""Serialized requests, including those that no client library would make."""

import struct

from opwell.v1 import opwell_pb2 as pb

RUN = "/opwell.v1.Opwell/Run"
INFER = "/inference.GRPCInferenceService/ModelInfer"
# The fields of InferTensorContents, in order.
_CONTENTS = ["bool", "int", "int64", "uint", "uint64", "fp32", "fp64", "bytes"]


def run_request(op, shape, data, **lists):
    """For uint8 input."""
    attrs = {name: {"ints_value": {"values": values}} for name, values in lists.items()}
    inputs = [{"dtype": pb.D_TYPE_UINT8, "shape": shape, "data": data}]
    return pb.RunRequest(inputs=inputs, steps=[{"op": op, "attrs": attrs}]).SerializeToString()


def _varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def infer_input(datatype, shape, **contents):
    """The input named "input". `contents` are typed fields, such as fp32=[1, 2]."""
    typed = b""
    for name, values in contents.items():
        number = _CONTENTS.index(name) + 1
        if name == "bytes":
            typed += b"".join(field(number, value) for value in values)
        elif code := {"fp32": "f", "fp64": "d"}.get(name):
            typed += field(number, struct.pack(f"<{len(values)}{code}", *values))
        else:
            typed += field(number, b"".join(map(_varint, values)))
    sizes = b"".join(map(_varint, shape))
    return field(1, b"input") + field(2, datatype.encode()) + field(3, sizes) + field(5, typed)


def infer_request(model, tensor, raw=None, **strings):
    parameters = b"".join(
        field(4, field(1, name.encode()) + field(2, field(3, value.encode())))
        for name, value in strings.items()
    )
    head = field(1, model.encode()) + parameters + field(5, tensor)
    return head if raw is None else head + field(7, raw)
