"""Messages that no client of ours would send."""

import contextlib
import fcntl
import mmap
import os
import socket

import grpc
import numpy as np
import pytest

from opwell.v1 import opwell_pb2 as pb
from tests.support.daemons import wait_until

REGION_BYTES = 1 << 16


def good_request():
    image = pb.Tensor(dtype=pb.D_TYPE_UINT8, shape=[1, 2, 2, 1], data=bytes([1, 2, 3, 4]))
    request = pb.RunRequest(inputs=[image], steps=[pb.Step(op="transform")])
    matrix = np.float32([1, 0, -1, 0, 1, 0, 0, 0]).tobytes()
    request.steps[0].args["transforms"].tensors.add(
        dtype=pb.D_TYPE_FLOAT32, shape=[1, 8], data=matrix
    )
    return request


@pytest.fixture
def run(cpu_daemon):
    with grpc.insecure_channel(cpu_daemon.address) as channel:
        method = channel.unary_unary("/opwell.v1.Opwell/Run")

        def call(request):
            data = request if isinstance(request, bytes) else request.SerializeToString()
            return pb.RunResponse.FromString(method(data, timeout=30))

        yield call
        assert call(good_request()).outputs[0].tensors[0].data == bytes([0, 1, 0, 3])


@contextlib.contextmanager
def side_socket(daemon, packet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(30)
        connection.connect(f"{daemon.socket}.shm")
        connection.send(packet)
        reply, files, _, _ = socket.recv_fds(connection, 1024, 1)
        yield pb.RegionResponse.FromString(reply), files
        for file in files:
            os.close(file)


@pytest.fixture
def region(cpu_daemon):
    packet = pb.RegionRequest(size=REGION_BYTES).SerializeToString()
    with side_socket(cpu_daemon, packet) as (response, files):
        yield response.region, files[0]


def refusal(run, request, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as caught:
        run(request)
    assert caught.value.code() == code, caught.value.details()
    return caught.value.details()


def with_input(**fields):
    def change(request):
        for name in fields:
            request.inputs[0].ClearField(name)
        request.inputs[0].MergeFrom(pb.Tensor(**fields))

    return change


def with_attr(name, **value):
    return lambda request: request.steps[0].attrs[name].CopyFrom(pb.AttrValue(**value))


def with_output_shape(*sizes):
    return with_attr("output_shape", ints_value=pb.IntList(values=sizes))


def with_arg(name, dtype, shape, size):
    tensors = pb.TensorList(tensors=[pb.Tensor(dtype=dtype, shape=shape, data=bytes(size))])
    return lambda request: request.steps[0].args[name].CopyFrom(tensors)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r.ClearField("inputs"), "inputs has 0 tensors"),
        (lambda r: r.ClearField("steps"), "steps has 0 entries"),
        (lambda r: r.steps.extend([r.steps[0]] * 256), "steps has 257 entries"),
        (
            lambda r: setattr(r.steps[0], "op", "swirl\n"),
            'unknown op "swirl\\n"; the ops are transform',
        ),
        (lambda r: setattr(r, "first_item", 2**63 - 1), "first_item is 9223372036854775807"),
        (with_input(dtype=0), "inputs[0]: dtype is 0"),
        (with_input(dtype=99), "inputs[0]: dtype is 99"),
        (
            with_input(dtype=pb.D_TYPE_COMPLEX64, data=bytes(32)),
            "item 0: transform: the input's dtype is complex64",
        ),
        (with_input(shape=[]), "inputs[0]: shape is []"),
        (with_input(shape=[1] * 8 + [4]), "inputs[0]: shape is [1, 1, 1, 1, 1, 1, 1, 1, 4]"),
        (with_input(shape=[1, 2, 2]), "shape [2, 2] for each item; it must have rank 3"),
        (with_input(shape=[1, -2, -2, 1]), "shape [1, -2, -2, 1] has a negative size"),
        (
            with_input(shape=[1, 2, 3, 1]),
            "data has 4 bytes, but shape [1, 2, 3, 1] of uint8 needs 6",
        ),
        (
            with_input(shape=[1, 2**62 + 1, 4, 1]),
            "shape [1, 4611686018427387905, 4, 1] of uint8 is over",
        ),
        (with_input(shape=[1, 0, 2**62, 2**62], data=b""), "is over the limit"),
        (
            with_input(shape=[1, 0, 2**35, 1], data=b""),
            "the input is uint8[0, 34359738368, 1], over",
        ),
        (with_input(shape=[2**39, 0, 1, 1], data=b""), "too many items"),
        (
            with_attr("interpolation", string_value="bicubic"),
            'interpolation is "bicubic"; it must be one of nearest, bilinear',
        ),
        (with_attr("fill_mode", string_value="mirror"), 'fill_mode is "mirror"'),
        (with_attr("fill_mode", int_value=1), "fill_mode is 1; it must be a string"),
        (with_attr("fill_value", string_value="red"), 'fill_value is "red"; it must be a number'),
        (with_attr("fill_value"), 'attribute "fill_value" has no value'),
        (with_attr("colour", int_value=1), 'unknown attribute "colour"'),
        (with_output_shape(5), "output_shape is [5]; it must have 2 values"),
        (with_output_shape(0, 5), "output_shape is [0, 5]; it must be from 1"),
        (with_output_shape(2**40, 1), "output_shape is [1099511627776, 1]"),
        (
            with_output_shape(2**31 - 1, 2**31 - 1),
            "shape [2147483647, 2147483647, 1] of uint8 is over",
        ),
        (with_output_shape(10**5, 10**5), "the output is uint8[100000, 100000, 1], over the limit"),
        (with_output_shape(40000, 40000), "the outputs come to 1.49 GiB, over the limit"),
        (lambda r: r.steps[0].ClearField("args"), "transform: transforms is missing"),
        (with_arg("angles", pb.D_TYPE_UINT8, [1], 1), 'unknown argument "angles"'),
        (
            with_arg("transforms", pb.D_TYPE_UINT8, [1, 9], 9),
            "transforms has shape [9] for each item",
        ),
        (with_arg("transforms", pb.D_TYPE_UINT8, [2, 8], 16), "transforms has values for 2 items"),
        (with_arg("transforms", pb.D_TYPE_UINT8, [0, 8], 0), "transforms has values for 0 items"),
        (with_arg("transforms", pb.D_TYPE_FLOAT32, [1, 8], 8), "transforms[0]: data has 8 bytes"),
        (with_arg("transforms", pb.D_TYPE_COMPLEX64, [1, 8], 64), "transforms is complex64"),
        (lambda r: r.outputs.add(step=1), "outputs[0]: step is 1, but the chain has 1"),
        (lambda r: r.outputs.add(step=-2), "outputs[0]: step is -2"),
        (lambda r: r.outputs.add(name="mask"), 'transform has no output "mask"'),
        (lambda r: (r.outputs.add(), r.outputs.add(step=-1)), "asked for twice"),
    ],
)
def test_a_bad_field_is_named_with_its_value(run, change, message):
    request = good_request()
    change(request)
    assert message in refusal(run, request)


def test_bytes_that_are_no_request(run):
    refusal(run, b"\xff" * 9, grpc.StatusCode.INTERNAL)


def test_tensors_go_through_a_region(run, region):
    handle, file = region
    request = good_request()
    request.inputs[0].slice.CopyFrom(pb.Slice(region=handle, offset=1, size=4))
    request.output_space.CopyFrom(pb.Slice(region=handle, offset=5, size=4))
    needed = run(request).output_space_needed
    request.output_space.size = needed
    with mmap.mmap(file, REGION_BYTES) as memory:
        memory[1:5] = bytes([5, 6, 7, 8])
        place = run(request).outputs[0].tensors[0].slice
        assert memory[place.offset : place.offset + place.size] == bytes([0, 5, 0, 7])
    assert 5 <= place.offset <= 5 + needed - place.size


@pytest.mark.parametrize("field", ["inputs[0]", "output_space"])
@pytest.mark.parametrize(
    ("offset", "size"),
    [(REGION_BYTES - 3, 4), (-1, 4), (0, -4), (2**63 - 1, 4), (4, 2**63 - 1), (-(2**63), 4)],
)
def test_a_slice_outside_its_region(run, region, field, offset, size):
    request = good_request()
    place = request.output_space if field == "output_space" else request.inputs[0].slice
    place.CopyFrom(pb.Slice(region=region[0], offset=offset, size=size))
    expected = f"{field}: the slice at offset {offset} of size {size} is outside its region"
    assert expected in refusal(run, request)


def test_a_slice_that_overlaps_the_output_or_is_misaligned(run, region):
    request = good_request()
    request.inputs[0].slice.CopyFrom(pb.Slice(region=region[0], offset=62, size=4))
    request.output_space.CopyFrom(pb.Slice(region=region[0], offset=64, size=64))
    assert "offset 62 overlaps output_space" in refusal(run, request)
    with_input(dtype=pb.D_TYPE_FLOAT32, shape=[1, 1, 1, 1])(request)
    assert "offset is 62; for float32 it must be a multiple of 4" in refusal(run, request)


def test_a_region_ends_with_its_connection(run, cpu_daemon):
    request = good_request()
    with side_socket(cpu_daemon, pb.RegionRequest(size=1).SerializeToString()) as (response, _):
        request.output_space.CopyFrom(pb.Slice(region=response.region, size=64))
        assert run(request).outputs

    def fails():
        with contextlib.suppress(grpc.RpcError):
            return not run(request)
        return True

    wait_until(fails)
    assert "the region is unknown" in refusal(run, request, grpc.StatusCode.NOT_FOUND)


def test_a_client_cannot_resize_a_region(region):
    for size in (0, 2 * REGION_BYTES):
        with pytest.raises(PermissionError):
            os.ftruncate(region[1], size)
    assert fcntl.fcntl(region[1], fcntl.F_GET_SEALS) & fcntl.F_SEAL_SEAL


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        (pb.RegionRequest(size=-1).SerializeToString(), "size is -1"),
        (pb.RegionRequest(size=2**63 - 1).SerializeToString(), "size is 9223372036854775807"),
        (pb.RegionRequest(size=3 << 30).SerializeToString(), "no room for a region of 3 GiB"),
        (b"\xff" * 5000, "not a RegionRequest"),
    ],
    ids=["negative", "absurd", "over the budget", "garbage"],
)
def test_a_bad_request_for_a_region(cpu_daemon, packet, message):
    with side_socket(cpu_daemon, packet) as (response, files):
        assert (response.region, files) == (0, [])
        assert message in response.refusal
