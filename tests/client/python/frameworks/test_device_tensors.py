"""PyTorch, JAX and CuPy take arrays on a GPU. Without a card, their CPUs read the mock's memory."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell._device import find_card, to_torch, upload
from tests.support import mock_driver
from tests.support.daemons import Daemon, wait_until
from tests.support.device_calls import DeviceCaller

VALUES = np.arange(6 * 4 * 8 * 3, dtype=np.float32).reshape(6, 4, 8, 3)
COPY = opwell.Step("identity")
# A few seconds.
LONG_CYCLES = 3_000_000_000


@pytest.fixture
def mock(device, monkeypatch):
    return mock_driver.driver_for(device, monkeypatch)


@pytest.fixture
def caller(mock, daemon):
    with DeviceCaller(daemon) as connected:
        yield connected


@pytest.fixture
def _real_card(device):
    if device not in ("cuda", "hip"):
        pytest.skip("it needs a GPU")


@pytest.fixture
def torch(device):
    module = pytest.importorskip("torch")
    if device in ("cuda", "hip") and not module.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return module


@pytest.fixture
def jax(mock):
    module = pytest.importorskip("jax")
    if not mock and module.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    return module


def test_to_torch_joins_pieces_of_any_layout(torch, caller):
    array = caller.apply(VALUES, COPY)
    for pick in (
        lambda x: [x],
        lambda x: [x[4:], VALUES[:1], x[:0], x[:3]],
        lambda x: [x[::2, 1], x[:, 2]],
        lambda x: [x[0].transpose(2, 0, 1)],
        lambda x: [x[:0]],
    ):
        assert_array_equal(to_torch(pick(array), "cuda").cpu(), np.concatenate(pick(VALUES)))

    planes = [part.transpose(0, 3, 1, 2) for part in (array[:1], array[1:])]
    kept, dense = (to_torch(planes, torch.device("cuda", 0), contiguous=x) for x in (False, True))
    assert kept.is_contiguous(memory_format=torch.channels_last)
    assert dense.is_contiguous()
    for tensor in (kept, dense):
        assert_array_equal(tensor.cpu(), VALUES.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "bfloat16", "complex64"])
def test_to_torch_keeps_the_dtype(torch, mock, name):
    pytest.importorskip("ml_dtypes")
    values = (VALUES % 7).astype(name)
    array = upload(values, find_card("cuda"))
    view = torch.from_dlpack(mock_driver.AsHostMemory(array) if mock else array)
    for tensor in (to_torch([array], "cuda"), view):
        assert tensor.dtype == getattr(torch, name)
        assert tensor.cpu().view(torch.uint8).numpy().tobytes() == values.tobytes()


def test_to_torch_keeps_its_sources_until_the_stream_has_copied_them(torch, mock, caller):
    # Allocating can wait for the GPU, so that is done first.
    to_torch([caller.apply(VALUES, COPY), VALUES], "cuda").cpu()
    array = caller.apply(VALUES, COPY)
    address = array.address
    mock.hold(mock_driver.TORCH_STREAM) if mock else torch.cuda._sleep(LONG_CYCLES)
    tensor = to_torch([array, VALUES], "cuda")
    del array
    assert caller.apply(-VALUES, COPY).address != address
    if mock:
        upload(-VALUES, caller.card)
        assert mock.is_held(mock_driver.TORCH_STREAM)
        mock.resume(mock_driver.TORCH_STREAM)
    else:
        assert not torch.cuda.current_stream().query()
    assert_array_equal(tensor.cpu(), [*VALUES, *VALUES])
    wait_until(lambda: caller.apply(VALUES, COPY).address == address)


@pytest.mark.usefixtures("_real_card")
@pytest.mark.parametrize("protocol", ["dlpack", "array interface"])
def test_a_view_stays_right_on_a_side_stream_after_it_is_dropped(torch, caller, protocol):
    take = (
        torch.from_dlpack if protocol == "dlpack" else lambda x: torch.as_tensor(x, device="cuda")
    )
    array = caller.apply(VALUES, COPY)
    view, address = take(array.transpose(0, 3, 1, 2)), array.address
    assert view.data_ptr() == address
    with torch.cuda.stream(torch.cuda.Stream()):
        seen = view + 0
        torch.cuda._sleep(LONG_CYCLES)
        torch.add(view, 0, out=seen)
    del array, view
    for _ in range(4):
        take(caller.apply(-VALUES, COPY))
    torch.cuda.synchronize()
    assert_array_equal(seen.cpu(), VALUES.transpose(0, 3, 1, 2))
    wait_until(lambda: take(caller.apply(VALUES, COPY)).data_ptr() == address)


@pytest.mark.usefixtures("_real_card")
def test_a_view_outlives_the_daemon(torch, device):
    with Daemon(device=device) as daemon, DeviceCaller(daemon) as caller:
        view = torch.from_dlpack(caller.apply(VALUES, COPY))
        daemon.kill()
    assert_array_equal((2 * view).cpu(), 2 * VALUES)


@pytest.mark.usefixtures("_real_card")
def test_prefetching_does_not_spoil_a_graph_capture(torch, caller):
    tensor = to_torch([caller.apply(VALUES, COPY)], "cuda")
    graph, results = torch.cuda.CUDAGraph(), []
    # It is large enough to need a new region.
    prefetch = threading.Thread(
        target=lambda: results.append(caller.apply(VALUES, COPY, space=32 << 20))
    )
    with torch.cuda.graph(graph):
        prefetch.start()
        prefetch.join()
        doubled = 2 * tensor
    graph.replay()
    assert_array_equal(doubled.cpu(), 2 * results[0].numpy())


def test_jax_takes_an_array(jax, mock, caller):
    def take(array):
        return jax.dlpack.from_dlpack(mock_driver.AsHostMemory(array) if mock else array)

    device = jax.devices("cpu" if mock else "gpu")[0]
    assert mock or find_card(device) is caller.card
    taken = [take(caller.apply(VALUES + i, COPY)) for i in range(5)]
    for index, array in enumerate(taken):
        assert array.devices() == {device}
        assert_array_equal(jax.jit(lambda x: 2 * x)(array), 2 * (VALUES + index))
    array = caller.apply(VALUES, COPY)
    for view in (lambda x: x[1:3], lambda x: x[1, 1, 1], lambda x: x.transpose(0, 3, 1, 2)):
        assert_array_equal(take(view(array)) + 0, view(VALUES))


@pytest.mark.usefixtures("_real_card")
def test_cupy_takes_an_array(caller):
    cupy = pytest.importorskip("cupy")
    array = caller.apply(VALUES, COPY)[1:].transpose(0, 3, 1, 2)
    for taken in (cupy.from_dlpack(array), cupy.asarray(array)):
        assert taken.data.ptr == array.address
        assert_array_equal(taken.get(), VALUES[1:].transpose(0, 3, 1, 2))
