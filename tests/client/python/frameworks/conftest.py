import pytest

import opwell
from tests.client.python.frameworks.adapters import Jax, PyTorch, TensorFlow


@pytest.fixture(autouse=True)
def _default_daemon(cpu_daemon, monkeypatch):
    monkeypatch.setenv("OPWELL_ADDRESS", cpu_daemon.address)


@pytest.fixture(params=["tf", "tf.function", "torch", "jax", "jax.jit"])
def framework(request, monkeypatch):
    # test_tf_routes.py holds TensorFlow's other route to this one.
    monkeypatch.setenv("OPWELL_TF_ROUTE", "daemon")
    if not request.param.startswith("jax"):
        yield PyTorch() if request.param == "torch" else TensorFlow(request.param == "tf.function")
        return
    config = pytest.importorskip("jax").config
    config.update("jax_enable_x64", True)
    yield Jax(request.param == "jax.jit")
    config.update("jax_enable_x64", False)


@pytest.fixture
def messages():
    """Gives the number of messages that the daemon has had since it was last called."""
    client, before = opwell.default_client(), 0

    def count():
        nonlocal before
        counts = client.transport_counts
        earlier, before = before, counts.shared + counts.inline
        return before - earlier

    count()
    return count
