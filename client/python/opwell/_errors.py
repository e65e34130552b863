import enum


class Error(Exception):
    """The base of every error that this package raises."""


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, and would fail again."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument has a type or dtype that the op does not take."""


class ShapeError(InvalidArgumentError):
    """An error that TensorFlow reports from shape inference, and so with a type of its own."""


class UnsupportedError(InvalidArgumentError, NotImplementedError):
    """The call is valid, but not implemented."""


class FailedPreconditionError(Error):
    """The daemon lacks something that the op needs, such as a library."""


class ResourceExhaustedError(Error):
    """The daemon stayed full for as long as the call would wait."""


class AccessError(Error, PermissionError):
    """The daemon refused the token, or its default socket is another user's."""


class DeadlineExceededError(Error, TimeoutError):
    """The call's timeout passed."""


class UnavailableError(Error, ConnectionError):
    """No daemon is serving at the address."""


class DamagedFileWarning(UserWarning):
    """A file is damaged, and was read as the usual loaders read it. `strict=True` refuses it."""


def is_interruption(error: BaseException | None) -> bool:
    """Such as Ctrl-C, `sys.exit` or a cancelled task, after which nobody waits for results."""
    return error is not None and not isinstance(error, Exception)


class Code(enum.IntEnum):
    """The gRPC status codes that the client tells apart."""

    CANCELLED = 1
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    OUT_OF_RANGE = 11
    INTERNAL = 13
    UNAVAILABLE = 14
    UNAUTHENTICATED = 16


_CLASSES: dict[int, type[Error]] = {
    Code.INVALID_ARGUMENT: InvalidArgumentError,
    Code.RESOURCE_EXHAUSTED: ResourceExhaustedError,
    Code.FAILED_PRECONDITION: FailedPreconditionError,
    Code.DEADLINE_EXCEEDED: DeadlineExceededError,
    Code.UNAVAILABLE: UnavailableError,
    Code.UNAUTHENTICATED: AccessError,
}


def error_for(code: int, message: str) -> Error:
    """The exception that stands for a gRPC status code."""
    return _CLASSES.get(code, Error)(message)
