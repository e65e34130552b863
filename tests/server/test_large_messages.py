"""Inline tensors that are large enough for the daemon to read and write them without protobuf."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwell.v1 import opwell_pb2 as pb
from tests.server.protocols import RUN, field
from tests.server.relay import open_channel
from tests.support.data import noise

ONE = pb.Tensor(dtype=pb.D_TYPE_UINT8, shape=[1], data=b"\1")
FLIP = pb.RunRequest(steps=[{"op": "flip", "args": {"left_right": {"tensors": [ONE]}}}])
LARGE = noise((2, 301, 203, 3))


def tensor(array):
    dtype = pb.DType.Value(f"D_TYPE_{array.dtype.name.upper()}")
    return pb.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def inputs(*arrays):
    return pb.RunRequest(inputs=map(tensor, arrays)).SerializeToString()


@pytest.fixture
def run(daemon):
    with open_channel(daemon.address) as channel:
        yield lambda data: pb.RunResponse.FromString(channel.unary_unary(RUN)(data, timeout=60))


def assert_flipped(response, *arrays):
    assert list(response.outputs[0].tensors) == [tensor(x[:, :, ::-1]) for x in arrays]


def test_tensors_of_any_size_and_dtype_follow_each_other(run):
    arrays = [LARGE, noise((1, 3, 3, 1), "float64"), noise((1, 1, 5, 1))]
    arrays += [noise((1, 1, 1 + i, 1), ("uint8", "float32")[i % 2], i) for i in range(200)]
    arrays += [noise((1, 111, 99, 1), "float64")]
    assert_flipped(run(inputs(*arrays) + FLIP.SerializeToString()), *arrays)


def test_more_tiny_tensors_than_can_be_aligned_in_the_message_s_size(run):
    dots = noise((20_000, 1, 1, 1, 1))
    request = b"".join(map(inputs, dots)) + FLIP.SerializeToString()
    assert_flipped(run(request), dots[:, 0])


def test_fields_may_come_in_any_order(run):
    other, steps = noise((1, 5, 7, 3)), FLIP.SerializeToString()
    assert_flipped(run(steps + inputs(LARGE)), LARGE)
    assert_flipped(run(inputs(LARGE) + steps + inputs(other)), LARGE, other)
    whole, data = tensor(LARGE).SerializeToString(), field(3, LARGE.tobytes())
    for layout in (data + whole.removesuffix(data), whole.replace(data, field(3, b"old")) + data):
        assert_flipped(run(field(1, layout) + steps), LARGE)


@pytest.mark.parametrize("tail", [b"\0", b"\x0a", b"\x0a\x7f\x08\x02", b"\x0a\x03\x08\x02\x12"])
def test_a_damaged_message_is_refused(run, tail):
    for data in (inputs(LARGE) + tail, inputs(LARGE)[: -len(tail)]):
        with pytest.raises(grpc.RpcError, match="not a valid"):
            run(data)


def test_data_of_the_wrong_length_is_refused(run):
    short = pb.Tensor(dtype=pb.D_TYPE_UINT8, shape=LARGE.shape, data=LARGE.tobytes()[1:])
    with pytest.raises(grpc.RpcError, match=f"data has {LARGE.size - 1} bytes"):
        run(pb.RunRequest(inputs=[short], steps=FLIP.steps).SerializeToString())


def test_a_failed_item_shows_nothing_of_an_earlier_call(run):
    assert_flipped(
        run(inputs(LARGE, LARGE[:1, :-1]) + FLIP.SerializeToString()), LARGE, LARGE[:1, :-1]
    )
    images = np.ones((2, 300_000), np.uint8)
    images[1, 0] = 255
    step = {"op": "probe", "args": {"addend": {"tensors": [tensor(images[:1])]}}}
    outputs = [{"name": "total"}, {}]
    rest = pb.RunRequest(steps=[step], outputs=outputs, partial_results=True)
    response = run(inputs(images) + rest.SerializeToString())
    totals, values = (output.tensors[0].data for output in response.outputs)
    assert [error.item for error in response.errors] == [1]
    assert_array_equal(np.frombuffer(totals, np.int32), [300_000, 0])
    assert values == bytes([2]) * 300_000 + bytes(300_000)
