"""Arrays on a GPU. With the emulated GPU, the driver is a mock."""

import copy
import ctypes
import gc
import math
import os
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell._device import (
    DeviceArray,
    DevicePool,
    DeviceUnavailableError,
    concatenate,
    driver,
    find_card,
    memory,
    upload,
)
from opwell._transport.regions import RegionRefusedError
from tests.support import mock_driver
from tests.support.daemons import Daemon, wait_until
from tests.support.device_calls import DeviceCaller
from tests.support.mock_driver import AsHostMemory

MIB = 1 << 20
VALUES = np.arange(4 * 3 * 5 * 2, dtype=np.float32).reshape(4, 3, 5, 2)
COPY = opwell.Step("identity")
SIDE_STREAM = 5


@pytest.fixture
def card(device, monkeypatch):
    mock_driver.driver_for(device, monkeypatch)
    return find_card("cuda")


@pytest.fixture
def mock(monkeypatch):
    return mock_driver.install(monkeypatch, cards=[0, 1])


@pytest.fixture
def emulated_daemon(device, request):
    if device != "emulated":
        pytest.skip("the mock driver needs the emulated GPU")
    return request.getfixturevalue("daemon")


@pytest.fixture
def quick_sweeps(monkeypatch):
    monkeypatch.setattr(memory, "_SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(memory, "_STALE_SECONDS", 0.05)


def test_cards_are_found_by_any_name(mock):
    second = find_card("cuda:1")
    assert (str(second), second.uuid) == ("cuda:1", mock_driver.uuid_of(1))
    jax_device = types.SimpleNamespace(platform="gpu", id=9, local_hardware_id=1)
    assert find_card(1) is find_card(jax_device) is find_card(second) is second
    assert find_card("cuda") is find_card("cuda:0")
    with second.context.current():
        assert find_card("cuda") is second
    assert mock.stack == []
    with pytest.raises(opwell.FailedPreconditionError, match="there is no cuda:2"):
        find_card("cuda:2")


@pytest.mark.parametrize("name", ["cpu", "cuda:", "cuda:-1", "cuda:x", "gpu", -1, True, None, 0.0])
def test_a_bad_name_loads_no_driver(mock, name):
    with pytest.raises(opwell.InvalidArgumentError, match="a GPU is 'cuda'"):
        find_card(name)
    assert not mock.calls


def test_a_missing_driver_is_named(monkeypatch):
    def missing(name):
        raise OSError(name)

    monkeypatch.setattr(ctypes, "CDLL", missing)
    with pytest.raises(opwell.FailedPreconditionError, match="found no GPU driver"):
        driver.Driver()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_frees_nothing(mock):
    array = upload(VALUES, find_card("cuda"))
    if (child := os.fork()) == 0:
        refusals = 0
        for use in (lambda: find_card("cuda"), array.numpy, array.__dlpack__):
            try:
                use()
            except opwell.FailedPreconditionError as error:
                refusals += "'spawn'" in str(error)
        os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert_array_equal(array.numpy(), VALUES)


@pytest.mark.parametrize("dtype", [bool, "u1", "i8", "f2", ">f4", "c16"])
def test_every_layout_is_uploaded(card, dtype):
    values = VALUES.astype(dtype)
    broadcast = np.broadcast_to(values[:1, :1], values.shape)
    for array in (values, values.T, values[::-1, :, ::2], values[:0], values[1, 1, 1, 1, ...]):
        assert_array_equal(upload(array, card).numpy(), array)
    assert_array_equal(np.asarray(upload(broadcast, card)), broadcast)
    planes = values.transpose(0, 3, 1, 2)
    assert upload(planes, card).strides == planes.strides


KEYS = np.s_[1, -1, 1:3, ::2, 9:, None, ..., (1, ...), (..., 0), (1, None, 1), (0, 0, 0, 1), -9:2]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, -1, 1, 2), ()])
def test_views_are_numpys(card, axes):
    array, expected = upload(VALUES, card).transpose(*axes), VALUES.transpose(*axes)
    for key in KEYS:
        view = array[key]
        assert (view.shape, view.nbytes) == (expected[key].shape, expected[key].nbytes)
        assert view.is_contiguous == expected[key].flags.c_contiguous
        assert_array_equal(view.numpy(), expected[key])
    assert_array_equal([item.numpy() for item in array], expected)


def test_bad_indices_and_copies_are_refused(card):
    array = upload(VALUES, card)
    for key in np.s_[4, -5, ::-1, True, (0, 0, 0, 0, 0), (..., ...)]:
        with pytest.raises(IndexError):
            array[key]
    with pytest.raises(ValueError, match="axes don't match"):
        array.transpose(0, 1)
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError, match="cannot be pickled"):
            duplicate(array)
    with pytest.raises(opwell.InvalidArgumentError, match="cannot make one array"):
        concatenate([array, array[:, 1:]])


def test_pieces_of_any_layout_are_joined(card):
    array = upload(VALUES, card)
    for pick in (
        lambda x: [x[2:], x[:0], x[:1]],
        lambda x: [part.transpose(0, 3, 1, 2) for part in (x[:1], x[1:])],
        lambda x: [x[::2, 1], x[:, 2]],
        lambda x: [x[:2].transpose(3, 1, 2, 0), x[2:].transpose(3, 1, 2, 0)],
    ):
        assert_array_equal(concatenate(pick(array)).numpy(), np.concatenate(pick(VALUES)))


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f4", "c8"])
def test_a_capsule_describes_the_array_and_keeps_it(mock, dtype):
    card, values = find_card("cuda:1"), VALUES.astype(dtype)
    array = upload(values, card)[1:].transpose(0, 3, 1, 2)
    assert array.__dlpack_device__() == (2, 1)
    taken, copied = (np.from_dlpack(AsHostMemory(array, copy=x)) for x in (False, True))
    assert taken.ctypes.data == array.address != copied.ctypes.data
    # By default only a misaligned view is copied.
    assert np.from_dlpack(AsHostMemory(array)).ctypes.data % 16 == 0
    assert np.from_dlpack(AsHostMemory(whole := upload(values, card))).ctypes.data == whole.address
    del array
    card.context.collect(wait=True)
    upload(0 * values, card)
    for result in (taken, copied):
        assert result.dtype == dtype
        assert_array_equal(result, values[1:].transpose(0, 3, 1, 2))


def test_the_cuda_array_interface_describes_the_array(mock):
    array = upload(VALUES, find_card("cuda"))
    for key in (1, (..., 1)):
        holder = types.SimpleNamespace(__array_interface__=array[key].__cuda_array_interface__)
        assert_array_equal(np.asarray(holder), VALUES[key])


@pytest.mark.parametrize("version", [(6, 2), (7, 0), (7, 1)])
def test_each_hip_gets_the_descriptor_in_its_own_way(emulated_daemon, monkeypatch, version):
    mock_driver.install(monkeypatch, hip_version=version)
    with DeviceCaller(emulated_daemon) as caller:
        result = caller.apply(VALUES, COPY)
    assert_array_equal(result.numpy(), VALUES)
    assert result.__dlpack_device__() == (10, 0)


def test_a_region_that_cannot_be_mapped_is_given_back(emulated_daemon, monkeypatch):
    mock_driver.install(monkeypatch, hip_version=(5, 7))
    with (
        DeviceCaller(emulated_daemon) as caller,
        pytest.raises(DeviceUnavailableError, match=r"ROCm 6\.2 or later.*has HIP 5\.7"),
    ):
        caller.pool.allocate(1, math.inf)
    mock = mock_driver.install(monkeypatch)
    mock.failures["set_access"] = mock_driver.INVALID_VALUE
    with Daemon(device="emulated") as daemon, DeviceCaller(daemon) as caller:
        with pytest.raises(DeviceUnavailableError, match="cuMemSetAccess failed"):
            caller.pool.allocate(1, math.inf)
        assert not mock.mapped
        gc.collect()
        wait_until(lambda: caller.info().devices[0].region_bytes == 0)


def test_a_loop_reuses_one_mapping(emulated_daemon, mock):
    with DeviceCaller(emulated_daemon) as caller:
        for index in range(40):
            result = caller.apply(VALUES + index, COPY, space=3 * MIB)
            assert_array_equal(np.from_dlpack(AsHostMemory(result)), VALUES + index)
    assert (mock.calls["import"], mock.calls["synchronize"], mock.stack) == (1, 0, [])


def test_an_exported_block_waits_for_work_on_any_stream(emulated_daemon, mock):
    with DeviceCaller(emulated_daemon) as caller:
        result, seen = caller.apply(VALUES, COPY), np.zeros_like(VALUES)
        address = result.__cuda_array_interface__["data"][0]
        mock.hold(SIDE_STREAM)
        mock.enqueue(SIDE_STREAM, lambda: ctypes.memmove(seen.ctypes.data, address, seen.nbytes))
        del result
        for _ in range(3):
            assert caller.apply(-VALUES, COPY).__cuda_array_interface__["data"][0] != address
        assert mock.is_held(SIDE_STREAM)
        mock.resume(SIDE_STREAM)
        assert_array_equal(seen, VALUES)
        caller.card.context.fence()
        assert caller.apply(VALUES, COPY).address == address


def test_without_context_events_the_allocating_thread_waits(emulated_daemon, monkeypatch):
    mock = mock_driver.install(monkeypatch, context_events=False)
    with DeviceCaller(emulated_daemon) as caller:
        result, other = caller.apply(VALUES, COPY), caller.apply(VALUES, COPY)
        address = result.__cuda_array_interface__["data"][0]
        mock.hold(SIDE_STREAM)
        del result
        other.__dlpack__()
        assert mock.is_held(SIDE_STREAM)
        assert caller.apply(VALUES, COPY).address == address
        assert not mock.is_held(SIDE_STREAM)


def test_at_the_limit_a_pool_waits_for_dropped_blocks(emulated_daemon, mock):
    with Daemon("--shared-device-memory=4MiB", device="emulated") as daemon:
        pool = DevicePool(f"{daemon.socket}.shm", find_card("cuda"))
        block = pool.allocate(2 * MIB, math.inf)
        with pytest.raises(RegionRefusedError):
            pool.allocate(MIB, math.inf)
        block.export()
        mock.hold(SIDE_STREAM)
        del block
        gc.collect()
        block = pool.allocate(2 * MIB, math.inf)
        assert not mock.is_held(SIDE_STREAM)
        block.shrink(MIB)
        assert pool.allocate(MIB, math.inf).offset == MIB


def test_only_dense_arrays_of_live_regions_are_located(card, daemon):
    with DeviceCaller(daemon) as caller:
        result, pool = caller.apply(VALUES, COPY), caller.pool
        block = result.memory
        assert pool.locate(result[1:]) == (block.region, block.offset + VALUES[0].nbytes)
        assert pool.locate(result[::2]) is pool.locate(upload(VALUES, card)) is None
        with pytest.raises(opwell.Error, match="outside its block"):
            block.view(block.length - 1, VALUES.dtype, [1])
        pool.retire_if_idle(0, only_if_empty=True)
        assert pool.locate(result) is not None
        pool.retire_if_idle(0)
        assert pool.locate(result) is None
        assert caller.apply(-VALUES, COPY).memory.region is not block.region
        assert_array_equal(result.numpy(), VALUES)


def test_a_result_outlives_its_daemon(card, device):
    with Daemon(device=device) as daemon, DeviceCaller(daemon) as caller:
        result = caller.apply(VALUES, COPY)
        daemon.kill()
        daemon.start()
        with DeviceCaller(daemon) as later:
            later.apply(-VALUES, COPY)
    assert isinstance(result, DeviceArray)
    assert_array_equal(result.numpy(), VALUES)


def test_memory_comes_back_with_no_further_call(emulated_daemon, mock, quick_sweeps):
    with DeviceCaller(emulated_daemon) as caller:
        arrays = [caller.apply(VALUES, COPY), upload(VALUES, caller.card)]
    capsules = [array.__dlpack__() for array in arrays]
    del arrays
    wait_until(lambda: not mock.pinned)
    assert (len(mock.mapped), len(mock.allocated)) == (1, 1)
    del capsules
    wait_until(lambda: not mock.mapped and not mock.allocated)


def test_spare_buffers_are_reused_and_freed_when_memory_is_short(mock):
    card = find_card("cuda")
    for size in range(MIB + 1, MIB + 20):
        upload(np.zeros(size, np.uint8), card)
    assert (mock.calls["allocate"], mock.calls["allocate_pinned"]) == (1, 1)
    mock.device_limit = 2 * MIB
    held = upload(np.ones(2 * MIB, np.uint8), card)
    with pytest.raises(opwell.ResourceExhaustedError, match="cuMemAlloc_v2 ran out of memory"):
        upload(VALUES, card)
    assert held.numpy().all()
