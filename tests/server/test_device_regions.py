"""The daemon's side of regions in a GPU's memory."""

import io
import math
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from opwell import Step
from opwell._device import DeviceArray, DeviceUnavailableError
from opwell._transport.regions import RegionRefusedError
from opwell.v1 import opwell_pb2 as pb
from tests.support import mock_driver
from tests.support.daemons import IMAGES, Daemon, cli, wait_until
from tests.support.device_calls import DeviceCaller

MIB = 1 << 20
PIXELS = np.random.default_rng(0).integers(0, 255, (5, 7, 9, 3), np.uint8)
COPY = Step("identity")
MIRROR = Step("flip")


def probe(addend, gain=1):
    return Step("probe", {}, {"addend": addend, "gain": np.atleast_1d(np.float32(gain))})


def encoded(kind):
    file = io.BytesIO()
    Image.open(IMAGES / "coffee.png").convert("RGB").resize((48, 32)).save(file, kind)
    return file.getvalue()


def refusal(caller, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        caller.run(*arguments, **options)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    return raised.value.details()


def dirty_block(caller):
    """A block of one MiB that holds no zeros."""
    return caller.apply(np.full((1, 1024, 1024, 1), 9, np.uint8), COPY).memory


@pytest.fixture
def gpu(device, monkeypatch):
    mock_driver.driver_for(device, monkeypatch)
    return device


@pytest.fixture
def caller(gpu, daemon):
    with DeviceCaller(daemon) as connected:
        yield connected


@pytest.fixture
def emulated(device):
    if device != "emulated":
        pytest.skip("it needs the emulated GPU")
    return device


def test_outputs_are_dense_and_aligned_and_geometry_is_inline(caller):
    outputs = [(0, ""), (1, "values"), (1, "total"), (0, "geometry")]
    (mirrored,), (values,), (totals,), (geometry,) = caller.run(
        [PIXELS], MIRROR, probe(np.ones_like(PIXELS)), outputs=outputs
    )
    assert [x.address % 256 for x in (mirrored, values, totals)] == [0, 0, 0]
    assert_array_equal(mirrored.numpy(), PIXELS[:, :, ::-1])
    assert_array_equal(values.numpy(), PIXELS[:, :, ::-1] + 1)
    assert_array_equal(totals.numpy(), PIXELS.sum((1, 2, 3)))
    assert isinstance(geometry, np.ndarray)
    assert_array_equal(geometry[:, 9:], [[7, 9]] * 5)


def test_too_little_space_runs_nothing(caller):
    assert caller.run([PIXELS], COPY, outputs=["", "geometry"], space=256) == []
    assert caller.reply.output_space_needed == PIXELS.nbytes


def test_inputs_and_data_arguments_are_read_where_they_lie(caller):
    floats = PIXELS.astype(np.float32)
    first, second = (caller.apply(x, COPY) for x in (floats, floats[::-1]))
    mix = Step("blend", {"quantize": False}, {"image2": second, "factor": np.float32([0.5])})
    assert_array_equal(caller.apply(first, mix).numpy(), (floats + floats[::-1]) / 2)
    on_host = caller.run([first[3:], floats[:3]], MIRROR, space=0)[0][0]
    assert_array_equal(on_host, np.roll(floats, 2, 0)[:, :, ::-1])
    assert_array_equal(first.numpy(), floats)


def test_items_that_skip_a_step_are_copied_between_regions(caller):
    when = np.array([True, False, False, True, False])
    result = caller.apply(caller.apply(PIXELS, COPY), Step("flip", {}, {"when": when}))
    assert_array_equal(
        result.numpy(), np.where(when[:, None, None, None], PIXELS[:, :, ::-1], PIXELS)
    )


def test_what_the_host_must_read_is_refused(caller):
    pixels = caller.apply(PIXELS, COPY)
    number = caller.apply(np.ones((1, 1, 1, 1), np.float32), COPY)[:, 0, 0, 0]
    file = DeviceArray(caller.card, pixels.memory, 0, pixels.dtype, (1, 100))
    for inputs, step, name in [
        (file, Step("decode_image"), "decode_image: the input"),
        (pixels, probe(PIXELS), "probe: the input"),
        (PIXELS, probe(pixels), "probe: addend"),
        (PIXELS, Step("rotate", {}, {"angles": number}), "rotate: angles"),
        (PIXELS, Step("identity", {}, {"when": number}), "identity: when"),
    ]:
        assert refusal(caller, [inputs], step).startswith(f"{name} is in a device region")


def test_an_input_may_not_overlap_the_outputs(caller):
    pixels = caller.apply(PIXELS, COPY)
    assert "overlaps output_space" in refusal(caller, [pixels], MIRROR, block=pixels.memory)


def test_labels_come_only_to_the_host(caller):
    masks = np.uint8([[[1, 0, 1]], [[0, 1, 1]]])
    label = Step("connected_components")
    assert "cannot go to a device region" in refusal(caller, [masks], label)
    resident = caller.apply(masks[..., None], COPY)[..., 0]
    assert_array_equal(caller.apply(resident, label, space=0), [[[1, 0, 2]], [[0, 3, 3]]])


def test_items_that_fail_in_a_host_stage_or_a_kernel_are_zeros(caller):
    pixels = PIXELS.copy()
    pixels[3, 0, 0, 0] = 255
    step = probe(np.zeros_like(pixels), gain=[1, -1, 1, 1, 1])
    result = caller.apply(pixels, step, partial_results=True, block=dirty_block(caller))
    assert [error.item for error in caller.reply.errors] == [1, 3]
    pixels[[1, 3]] = 0
    assert_array_equal(result.numpy(), pixels)

    step = probe(pixels, gain=-1)
    result = caller.apply(pixels, step, partial_results=True, block=dirty_block(caller))
    assert not result.numpy().any()


def test_files_that_the_gpu_declines_or_cannot_read_join_the_batch(caller):
    jpeg, png = encoded("JPEG"), encoded("PNG")
    files = [jpeg, jpeg[:-2] + b"stray bytes" + jpeg[-2:], png, jpeg[:-200], jpeg]
    decode = Step("decode_image")
    ((result,),) = caller.run(
        files, decode, MIRROR, partial_results=True, block=dirty_block(caller)
    )
    assert [error.item for error in caller.reply.errors] == [3]
    photo, lossless = (np.asarray(Image.open(io.BytesIO(x)))[:, ::-1] for x in (jpeg, png))
    assert_array_equal(result.numpy(), [photo, photo, lossless, 0 * photo, photo])


def test_a_job_is_one_batch_and_its_outputs_are_not_copied(gpu):
    flags = ["--batch-size=256", "--metrics=127.0.0.1:0"]
    with Daemon(*flags, device=gpu) as daemon, DeviceCaller(daemon) as caller:
        caller.apply(caller.apply(PIXELS, COPY), MIRROR)
        assert caller.info().devices[0].batches == 2
        metrics = daemon.metrics()
        assert metrics['opwell_tensor_bytes_total{transport="device"}'] == 3 * PIXELS.nbytes
        assert metrics['opwell_tensor_bytes_total{transport="shared"}'] == 0
        pool = f'{{pool="{gpu}:0 shared"}}'
        assert metrics["opwell_pool_used_bytes" + pool] == caller.pool.capacity()
        assert metrics["opwell_pool_limit_bytes" + pool] == 4 << 30


def test_regions_are_zeroed_limited_and_given_back(gpu):
    limit = "--shared-device-memory=16MiB"
    with Daemon(limit, device=gpu) as daemon, DeviceCaller(daemon) as caller:
        dirty_block(caller)
        caller.pool.retire()
        wait_until(lambda: caller.info().devices[0].region_bytes == 0)
        block = caller.pool.allocate(12 * MIB, math.inf)
        assert not block.view(0, np.dtype(np.uint8), [12 * MIB]).numpy().any()

        info = caller.info()
        (summary,) = info.devices
        assert (summary.region_bytes, summary.region_limit_bytes) == (12 * MIB, 16 * MIB)
        assert (summary.uuid, info.shared_memory_bytes) == (caller.card.uuid, 0)
        assert "shared with clients: 12 MiB of 16 MiB" in cli("info", address=daemon.address).stdout
        with pytest.raises(RegionRefusedError, match=r"three quarters.*--shared-device-memory"):
            caller.pool.allocate(MIB, math.inf)


def test_a_failed_transform_writes_no_stale_scratch_memory(emulated, caller):
    block = dirty_block(caller)
    with pytest.raises(grpc.RpcError, match=r"(?i)fft"):
        caller.apply(np.ones((1, 99991), np.float32), Step("dct", {"type": 3}), block=block)
    assert (block.view(0, np.dtype(np.uint8), [MIB]).numpy() == 9).all()


def test_the_daemon_leaks_no_descriptors(gpu):
    with Daemon(device=gpu) as daemon, DeviceCaller(daemon) as caller:

        def count_after_using(regions):
            for _ in range(regions):
                caller.apply(PIXELS, COPY).memory.take_link()
                caller.pool.retire()
            wait_until(lambda: caller.info().devices[0].region_bytes == 0)
            return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

        # The last connection may not be closed yet.
        assert count_after_using(1) >= count_after_using(8) - 1


@pytest.mark.parametrize(
    ("options", "flags", "card", "reason"),
    [
        ({"device": "cpu"}, [], 0, "the daemon runs on the CPU"),
        ({}, [], 1, "does not use the caller's GPU, 656d756c-6174-6564-2067-707520310000; it uses"),
        ({}, ["--shared-device-memory=0"], 0, "--shared-device-memory is 0"),
        ({"env": {"OPWELL_EMULATED_DRIVER_LACKS": "cuMemCreate"}}, [], 0, "old, and lacks cuMemCr"),
    ],
)
def test_a_lasting_refusal_names_its_cause(emulated, monkeypatch, options, flags, card, reason):
    mock_driver.install(monkeypatch, cards=[card])
    with (
        Daemon(*flags, **{"device": emulated} | options) as daemon,
        DeviceCaller(daemon) as caller,
        pytest.raises(DeviceUnavailableError, match=reason),
    ):
        caller.pool.allocate(1, math.inf)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"device_uuid": b"short"}, "device_uuid has 5 bytes"),
        ({"size": 0}, "size is 0"),
        ({"size": -1}, "size is -1"),
        ({"size": 2**63 - 1}, "it must be from 1"),
    ],
)
def test_a_bad_request_for_a_region_is_refused(caller, fields, reason):
    request = pb.RegionRequest(**{"size": 1, "device_uuid": caller.card.uuid} | fields)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(caller.pool.side_socket_path)
        link.send(request.SerializeToString())
        response = pb.RegionResponse.FromString(link.recv(1024))
    assert reason in response.refusal
    assert not response.region
    assert not response.full


def test_each_rank_is_served_on_its_own_card(emulated, monkeypatch):
    """An emulated GPU faults on another's regions. The ranks number the cards in their own way."""
    mock_driver.install(monkeypatch, cards=[2, 0])
    with (
        Daemon("--lanes=1", device=emulated, env={"OPWELL_EMULATED_GPUS": "3"}) as daemon,
        DeviceCaller(daemon, "cuda:0") as first,
        DeviceCaller(daemon, "cuda:1") as second,
        ThreadPoolExecutor(8) as threads,
    ):
        callers = [first, second, first] * 10

        def run(index):
            with DeviceCaller(daemon, callers[index].card) as own:
                return own.apply(PIXELS + index, MIRROR).numpy()

        for index, result in enumerate(threads.map(run, range(len(callers)))):
            assert_array_equal(result, PIXELS[:, :, ::-1] + index)
        assert [each.items for each in first.info().devices] == [50, 0, 100]
        assert "on another GPU" in refusal(first, [second.apply(PIXELS, COPY)], COPY)
