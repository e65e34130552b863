"""Every op on every device, against TensorFlow's recorded results and against SciPy."""

import numpy as np
import pytest

import opwell
from tests.conformance.case import digest, recorded
from tests.conformance.cases import CASES, HELPERS
from tests.support.data import probe


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, guarded, device, request):
    assert case.peer or case.reference
    inputs = case.make_inputs()
    results = list(guarded.run(inputs, [case.step]).outputs[0])

    if case.reference:
        expected = case.reference(inputs)
        assert [item.shape for item in results] == [item.shape for item in expected]
        assert {item.dtype for item in results} == {np.dtype(case.dtype or inputs[0].dtype)}
        pairs = zip(results, expected, strict=True)
        error = np.max([np.abs(got.astype(np.float64) - want).max() for got, want in pairs])
        row = f"{device} {case.step.op}"
        request.node.user_properties.append(("error", (row, results[0].dtype.name, float(error))))
        assert error <= case.tolerance
    if case.peer_tolerance is not None:
        np.testing.assert_allclose(
            np.float64(results), recorded()[case.name], 0, case.peer_tolerance
        )
    elif case.peer:
        assert np.array_equal(digest(results), recorded()[case.name]), "it differs from TensorFlow"


@pytest.mark.parametrize("name", HELPERS)
def test_helper(name):
    result, expected = HELPERS[name](opwell.image), recorded()[name]
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(result, expected, rtol=2e-6, atol=1e-5)


def test_guards_catch_a_kernel_that_writes_one_byte_too_far(guarded):
    zeros = np.zeros((2, 5), np.uint8)
    with pytest.raises(opwell.Error, match="kernel probe wrote to guard bytes"):
        guarded.apply(zeros, probe(zeros, overrun=True))
