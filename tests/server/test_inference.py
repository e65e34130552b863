"""The Open Inference Protocol, through Triton's own client."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import certificates
from tests.support.daemons import Daemon
from tests.support.data import noise, shifted
from tests.support.pictures import PHOTO, encoded
from tests.support.selftest_cases import CASES

triton = pytest.importorskip("tritonclient.grpc")
utils = pytest.importorskip("tritonclient.utils")
IMAGES = noise((2, 6, 7, 3))


@pytest.fixture
def server(cpu_daemon):
    with triton.InferenceServerClient(cpu_daemon.address) as client:
        yield client


def inputs(**arrays):
    return [
        triton.InferInput(
            name, array.shape, utils.np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array)
        for name, array in arrays.items()
    ]


def test_health_and_metadata(server):
    assert server.is_server_live()
    assert server.is_server_ready()
    assert server.is_model_ready("rotate")
    assert not server.is_model_ready("swirl")
    assert server.get_server_metadata().name == "opwell"
    described = [
        (x.name, x.datatype, list(x.shape)) for x in server.get_model_metadata("translate").inputs
    ]
    assert described == [("input", "UINT8", [-1] * 4), ("translations", "FP32", [-1, 2])]
    config = server.get_model_config("flip", as_json=True)["config"]
    assert config["input"][1] == {
        "name": "left_right",
        "data_type": "TYPE_FP32",
        "dims": ["-1"],
        "optional": True,
    }


def first_case_of_each_op():
    cases = {}
    for tensors, steps in CASES:
        op, _, settings = steps[0].partition(":")
        cases.setdefault(op, (tensors, dict(re.findall(r"(\w+)=(.+?)(?=,\w+=|$)", settings))))
    return cases


def as_described(tensor, text):
    """Noise in the metadata's type and rank, with the sizes of a case's tensor."""
    if tensor.datatype == "BYTES":
        return np.array([encoded(PHOTO.convert("L"), "PNG")], object)
    dtype, sizes, *_ = text.split(":")
    shape = [*map(int, sizes.split("x")), *([2] if "complex" in dtype else [])]
    return noise((1, *shape[1 - len(tensor.shape) :]), utils.triton_to_np_dtype(tensor.datatype))


def as_parameter(text):
    return json.loads(text) if re.fullmatch(r"[\d.]+|true|false", text) else text.strip("[]")


@pytest.mark.parametrize("op", first_case_of_each_op())
def test_the_described_inputs_give_the_described_outputs(server, op):
    tensors, settings = first_case_of_each_op()[op]
    settings.pop("axes", None)
    texts = dict(text.split("=") for text in [f"input={tensors[0]}", *tensors[1:]])
    metadata, arrays = server.get_model_metadata(op), {}
    for tensor in metadata.inputs:
        if tensor.name in texts:
            arrays[tensor.name] = as_described(tensor, texts[tensor.name])
        elif tensor.name in settings:
            value = np.float32(json.loads(settings.pop(tensor.name)))
            arrays[tensor.name] = np.array(value, ndmin=len(tensor.shape))
    parameters = {name: as_parameter(text) for name, text in settings.items()}
    outputs = server.infer(op, inputs(**arrays), parameters=parameters).get_response().outputs
    for output, told in zip(outputs, metadata.outputs, strict=True):
        # Metadata has room for one datatype, and a request can ask for another.
        asked = "dtype" in settings and utils.np_to_triton_dtype(np.dtype(settings["dtype"]))
        assert (output.name, output.datatype) == (told.name, asked or told.datatype)
        assert all(size in (-1, real) for size, real in zip(told.shape, output.shape, strict=True))


def test_arguments_parameters_and_outputs(server):
    given = inputs(input=IMAGES, translations=np.float32([[2, 0]]))
    result = server.infer(
        "translate", given, request_id="7", priority=1, parameters={"fill_value": 0}
    )
    assert_array_equal(result.as_numpy("images"), shifted(IMAGES, 2))
    assert result.get_response().id == "7"
    for size, shape in (("3,4", (3, 4)), (5, (5, 5))):
        result = server.infer(
            "resize", inputs(input=IMAGES), parameters={"size": size, "antialias": True}
        )
        assert result.as_numpy("images").shape == (2, *shape, 3)
    masks = inputs(input=np.uint8([[[1, 0, 1]], [[0, 1, 0]]]))
    assert server.infer("connected_components", masks).as_numpy("labels").ravel().tolist() == [
        1,
        0,
        2,
        0,
        3,
        0,
    ]
    result = server.infer(
        "connected_components", masks, outputs=[triton.InferRequestedOutput("count")]
    )
    assert (result.as_numpy("count").tolist(), result.as_numpy("labels")) == ([2, 1], None)


def test_files_and_complex_numbers(server):
    files = np.array([encoded(format="PNG")] * 2, object)
    assert_array_equal(
        server.infer("decode_image", inputs(input=files)).as_numpy("images")[1], PHOTO
    )
    samples = noise((3, 8), "float64")
    pairs = server.infer("rfft", inputs(input=samples)).as_numpy("output")
    assert_allclose(pairs @ [1, 1j], np.fft.rfft(samples), atol=1e-9)
    assert_allclose(server.infer("irfft", inputs(input=pairs)).as_numpy("output"), samples)


@pytest.mark.parametrize(
    ("model", "arrays", "parameters", "message"),
    [
        ("swirl", {"input": IMAGES}, {}, "NOT_FOUND.*unknown op"),
        ("flip", {"images": IMAGES}, {}, '"input" is missing'),
        ("rotate", {"input": IMAGES}, {}, "angles is missing"),
        ("flip", {"input": IMAGES}, {"speed": 1}, 'unknown attribute "speed"'),
        ("resize", {"input": IMAGES}, {"size": "3x4"}, 'size is "3x4"'),
        ("resize", {"input": IMAGES}, {"size": 2**24}, "over the limit|too large"),
        ("fft", {"input": np.zeros((2, 3), np.float32)}, {}, "a last axis of 2"),
        (
            "crop",
            {"input": IMAGES, "box": np.int32([[0, 0, 1, 1], [0, 0, 2, 2]])},
            {},
            "differ in shape",
        ),
    ],
)
def test_bad_requests(server, model, arrays, parameters, message):
    with pytest.raises(utils.InferenceServerException, match=message):
        server.infer(model, inputs(**arrays), parameters=parameters)


def test_tritons_own_methods_are_not_there(server):
    with pytest.raises(utils.InferenceServerException, match="UNIMPLEMENTED"):
        server.register_system_shared_memory("name", "/key", 8)


def test_it_has_the_same_access_rules(tmp_path):
    pki = certificates.make(tmp_path)
    with (
        Daemon(*pki.flags, f"--token-file={pki.token}", listen=["127.0.0.1:0"]) as daemon,
        triton.InferenceServerClient(
            daemon.address, ssl=True, root_certificates=pki.authority
        ) as client,
    ):
        with pytest.raises(utils.InferenceServerException, match="UNAUTHENTICATED"):
            client.infer("flip", inputs(input=IMAGES))
        token = {"authorization": f"Bearer {certificates.TOKEN}"}
        result = client.infer("flip", inputs(input=IMAGES), headers=token)
        assert_array_equal(result.as_numpy("images"), IMAGES[:, :, ::-1])


@pytest.mark.skipif(not shutil.which("perf_analyzer"), reason="perf_analyzer is not installed")
def test_perf_analyzer():
    with Daemon(listen=["127.0.0.1:0"]) as daemon:
        command = f"perf_analyzer -i grpc -u {daemon.address} -m rotate --request-count 50"
        command += " --shape input:4,32,32,3 --shape angles:4"
        command += " --request-parameter interpolation:bilinear:string"
        report = subprocess.check_output(command.split(), text=True, timeout=100)
    assert re.search(r"Request count: 50\b", report)
