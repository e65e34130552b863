"""Client for Opwell, a daemon that runs image kernels on the GPU.

import opwell

with opwell.serve():
    rotated = opwell.image.rotate(images, 0.5, "bilinear")
"""

from opwell import image, signal, steps
from opwell._device import DeviceArray
from opwell._errors import (
    AccessError,
    ArgumentTypeError,
    DamagedFileWarning,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    ResourceExhaustedError,
    UnavailableError,
)
from opwell._pipeline.augment import Sample
from opwell._pipeline.draws import Chance, Given, Uniform
from opwell._pipeline.pipeline import Pipeline
from opwell._pipeline.prefetch import Stream
from opwell._pipeline.waits import Waits
from opwell._request import Output, Result, Step
from opwell._transport.client import Client, DaemonInfo, DeviceSummary
from opwell._transport.connection import TransportCounts
from opwell._transport.credentials import Credentials
from opwell._transport.default import default_client
from opwell._transport.serve import serve, start, stop

__version__ = "0.1.0"

__all__ = [
    "AccessError",
    "ArgumentTypeError",
    "Chance",
    "Client",
    "Credentials",
    "DaemonInfo",
    "DamagedFileWarning",
    "DeadlineExceededError",
    "DeviceArray",
    "DeviceSummary",
    "Error",
    "FailedPreconditionError",
    "Given",
    "InvalidArgumentError",
    "Output",
    "Pipeline",
    "ResourceExhaustedError",
    "Result",
    "Sample",
    "Step",
    "Stream",
    "TransportCounts",
    "UnavailableError",
    "Uniform",
    "Waits",
    "default_client",
    "image",
    "serve",
    "signal",
    "start",
    "steps",
    "stop",
]
