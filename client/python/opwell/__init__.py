"""Client for Opwell, a daemon that runs image kernels on the GPU.

import opwell

with opwell.serve():
    turned = opwell.image.rotate(images, 0.5, "bilinear")
"""

from opwell import image, signal, steps
from opwell._client import Client, DaemonInfo, DeviceSummary
from opwell._connection import TransportCounts
from opwell._credentials import Credentials
from opwell._default import default_client
from opwell._errors import (
    AccessError,
    ArgumentTypeError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)
from opwell._pipeline import Pipeline
from opwell._random import Chance, Given, Uniform
from opwell._request import Output, Result, Step
from opwell._serve import serve

__all__ = [
    "AccessError",
    "ArgumentTypeError",
    "Chance",
    "Client",
    "Credentials",
    "DaemonInfo",
    "DeadlineExceededError",
    "DeviceSummary",
    "Error",
    "FailedPreconditionError",
    "Given",
    "InvalidArgumentError",
    "Output",
    "Pipeline",
    "ResourceExhaustedError",
    "Result",
    "Step",
    "TransportCounts",
    "UnavailableError",
    "Uniform",
    "default_client",
    "image",
    "serve",
    "signal",
    "steps",
]
