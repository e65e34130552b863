import grpc


class Error(Exception):
    """The base of every error that this package raises."""


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, and would fail again."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument has a type or dtype that will not do."""


class ResourceExhaustedError(Error):
    """The daemon's queue is full; the same call may work later."""


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout passed."""


class UnavailableError(Error, ConnectionError):
    """No daemon is serving at the address."""


_CLASSES: dict[int, type[Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT.value[0]: InvalidArgumentError,
    grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]: ResourceExhaustedError,
    grpc.StatusCode.DEADLINE_EXCEEDED.value[0]: DeadlineExceededError,
    grpc.StatusCode.UNAVAILABLE.value[0]: UnavailableError,
}


def error_for(code: int, message: str) -> Error:
    """The exception that stands for a gRPC status code."""
    return _CLASSES.get(code, Error)(message)
