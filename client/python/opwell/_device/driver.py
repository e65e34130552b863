"""The GPU's driver, through ctypes. Only this module knows whether it is CUDA's or HIP's."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from opwell._errors import FailedPreconditionError, ResourceExhaustedError

# These numbers are the same in CUDA and HIP.
_OUT_OF_MEMORY, _NOT_READY = 2, 600
_POSIX_DESCRIPTOR = 1
_ON_DEVICE, _READ_WRITE = 1, 3
_NON_BLOCKING_STREAM = 1
_SLEEPING_UNTIMED_EVENT = 1 | 2
_RELAXED_CAPTURE = 2

_COPY = (c_void_p, c_void_p, c_size_t, c_void_p)
# Each function's name in CUDA and in HIP, and its arguments. It returns an error code.
_FUNCTIONS: dict[str, tuple[str, str, tuple[Any, ...]]] = {
    "init": ("cuInit", "hipInit", (c_uint,)),
    "count": ("cuDeviceGetCount", "hipGetDeviceCount", (c_void_p,)),
    "current": ("cuCtxGetDevice", "hipGetDevice", (c_void_p,)),
    "uuid": ("cuDeviceGetUuid_v2", "hipDeviceGetUuid", (c_void_p, c_int)),
    "error_name": ("cuGetErrorName", "", (c_int, c_void_p)),
    "retain": ("cuDevicePrimaryCtxRetain", "", (c_void_p, c_int)),
    "push": ("cuCtxPushCurrent_v2", "", (c_void_p,)),
    "pop": ("cuCtxPopCurrent_v2", "", (c_void_p,)),
    "set_device": ("", "hipSetDevice", (c_int,)),
    "clear_error": ("", "hipGetLastError", ()),
    "version": ("", "hipRuntimeGetVersion", (c_void_p,)),
    "capture_mode": (
        "cuThreadExchangeStreamCaptureMode",
        "hipThreadExchangeStreamCaptureMode",
        (c_void_p,),
    ),
    "import": (
        "cuMemImportFromShareableHandle",
        "hipMemImportFromShareableHandle",
        (c_void_p, c_void_p, c_int),
    ),
    "release": ("cuMemRelease", "hipMemRelease", (c_uint64,)),
    "reserve": (
        "cuMemAddressReserve",
        "hipMemAddressReserve",
        (c_void_p, c_size_t, c_size_t, c_void_p, c_uint64),
    ),
    "unreserve": ("cuMemAddressFree", "hipMemAddressFree", (c_void_p, c_size_t)),
    "map": ("cuMemMap", "hipMemMap", (c_void_p, c_size_t, c_size_t, c_uint64, c_uint64)),
    "unmap": ("cuMemUnmap", "hipMemUnmap", (c_void_p, c_size_t)),
    "set_access": ("cuMemSetAccess", "hipMemSetAccess", (c_void_p, c_size_t, c_void_p, c_size_t)),
    "allocate": ("cuMemAlloc_v2", "hipMalloc", (c_void_p, c_size_t)),
    "free": ("cuMemFree_v2", "hipFree", (c_void_p,)),
    "allocate_pinned": ("cuMemHostAlloc", "hipHostMalloc", (c_void_p, c_size_t, c_uint)),
    "free_pinned": ("cuMemFreeHost", "hipHostFree", (c_void_p,)),
    "copy": ("cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync", _COPY),
    "upload": ("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", _COPY),
    "download": ("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", _COPY),
    "create_stream": ("cuStreamCreate", "hipStreamCreateWithFlags", (c_void_p, c_uint)),
    "create_event": ("cuEventCreate", "hipEventCreateWithFlags", (c_void_p, c_uint)),
    "record": ("cuEventRecord", "hipEventRecord", (c_void_p, c_void_p)),
    "record_context": ("cuCtxRecordEvent", "", (c_void_p, c_void_p)),
    "query": ("cuEventQuery", "hipEventQuery", (c_void_p,)),
    "wait": ("cuEventSynchronize", "hipEventSynchronize", (c_void_p,)),
    "synchronize": ("cuCtxSynchronize", "hipDeviceSynchronize", ()),
}
# These keep the GIL, which can take far longer to get back than they take to run.
_INSTANT = ("current", "push", "pop", "capture_mode", "query")


def open_library() -> tuple[Any, bool]:
    """Returns the driver's library, and whether it is HIP's."""
    # A framework's wheel brings its own HIP, and a second copy would not know its memory.
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            if "/libamdhip64" in line:
                return ctypes.CDLL(line[line.index("/") :]), True
    try:
        return ctypes.CDLL("libcuda.so.1"), False
    except OSError:
        raise FailedPreconditionError(
            "found no GPU driver: libcuda.so.1 is missing, and no framework has loaded HIP"
        ) from None


class Driver:
    """Thread-safe. Calls that touch a GPU belong inside `on`."""

    def __init__(self) -> None:
        library, self.is_hip = open_library()
        self._pid = os.getpid()
        self._contexts: dict[int, int] = {}
        self._functions: dict[str, Callable[..., int]] = {}
        for key, (*names, arguments) in _FUNCTIONS.items():
            if names[self.is_hip] and (function := getattr(library, names[self.is_hip], None)):
                function.argtypes, function.restype = arguments, c_int
                if key in _INSTANT:
                    function = ctypes.cast(function, ctypes.PYFUNCTYPE(c_int, *arguments))
                self._functions[key] = function
        self.call("init", 0)
        self.can_record_context = "record_context" in self._functions

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise FailedPreconditionError(
                "a forked process cannot use the GPU that its parent has used; start it with the "
                "method 'spawn'"
            )

    def call(self, key: str, *arguments: object) -> None:
        self._check(key, self._try(key, *arguments))

    def make(self, key: str, *arguments: object) -> int:
        """Calls a function that returns a pointer or a handle through its first argument."""
        made = c_uint64()
        self.call(key, byref(made), *arguments)
        return made.value

    def count(self) -> int:
        return self._read_int("count")

    def current(self) -> int:
        """The calling thread's GPU. That is the first one, until the thread has chosen."""
        ordinal = c_int()
        return 0 if self._try("current", byref(ordinal)) else ordinal.value

    def uuid(self, ordinal: int) -> bytes:
        uuid = ctypes.create_string_buffer(16)
        self.call("uuid", uuid, ordinal)
        return uuid.raw

    @contextlib.contextmanager
    def on(self, ordinal: int) -> Iterator[None]:
        """Makes a GPU current, in the context that the frameworks use."""
        self.check_process()
        with contextlib.ExitStack() as undo:
            if self.is_hip:
                undo.callback(self._try, "set_device", self.current())
                self.call("set_device", ordinal)
            else:
                if ordinal not in self._contexts:
                    self._contexts[ordinal] = self.make("retain", ordinal)
                self.call("push", self._contexts[ordinal])
                undo.callback(self._try, "pop", byref(c_void_p()))
            # Otherwise, even querying an event would spoil another thread's graph capture.
            mode = c_int(_RELAXED_CAPTURE)
            if "capture_mode" in self._functions:
                self.call("capture_mode", byref(mode))
                undo.callback(self._try, "capture_mode", byref(mode))
            yield

    def create_stream(self) -> int:
        return self.make("create_stream", _NON_BLOCKING_STREAM)

    def create_event(self) -> int:
        return self.make("create_event", _SLEEPING_UNTIMED_EVENT)

    def record_context(self, ordinal: int, event: int) -> None:
        """Makes the event follow the work that all of the GPU's streams have been given so far."""
        self.call("record_context", self._contexts[ordinal], event)

    def has_passed(self, event: int) -> bool:
        if (code := self._try("query", event)) != _NOT_READY:
            self._check("query", code)
        return code == 0

    def map(self, descriptor: int, size: int, ordinal: int) -> int:
        """Maps memory that another process exported, and returns its address."""
        handle = self.make("import", self._as_shareable(descriptor), _POSIX_DESCRIPTOR)
        try:
            with contextlib.ExitStack() as undo:
                address = self.make("reserve", size, 0, None, 0)
                undo.callback(self._try, "unreserve", address, size)
                self.call("map", address, size, 0, handle, 0)
                undo.callback(self._try, "unmap", address, size)
                access = (c_int * 3)(_ON_DEVICE, ordinal, _READ_WRITE)
                self.call("set_access", address, size, access, 1)
                undo.pop_all()
                return address
        finally:
            # The mapping keeps the memory alive.
            self._try("release", handle)

    def unmap(self, address: int, size: int) -> None:
        self.call("unmap", address, size)
        self.call("unreserve", address, size)

    def _as_shareable(self, descriptor: int) -> object:
        if not self.is_hip:
            return descriptor
        version = divmod(self._read_int("version") // 100_000, 100)
        if version < (6, 2):
            raise FailedPreconditionError(
                f"that needs ROCm 6.2 or later, and this process has HIP {version[0]}.{version[1]}"
            )
        return descriptor if version >= (7, 1) else byref(c_int(descriptor))

    def _read_int(self, key: str) -> int:
        value = c_int()
        self.call(key, byref(value))
        return value.value

    def _name(self, key: str) -> str:
        return _FUNCTIONS[key][1] if self.is_hip else _FUNCTIONS[key][0]

    def _try(self, key: str, *arguments: object) -> int:
        if key not in self._functions:
            raise FailedPreconditionError(f"the GPU driver is too old: it lacks {self._name(key)}")
        code = self._functions[key](*arguments)
        if code and self.is_hip:
            # The framework would take the thread's last error for its own.
            self._functions["clear_error"]()
        return code

    def _check(self, key: str, code: int) -> None:
        if code == _OUT_OF_MEMORY:
            raise ResourceExhaustedError(f"{self._name(key)} ran out of memory")
        if code:
            name = ctypes.c_char_p()
            if not self.is_hip:
                self._try("error_name", code, byref(name))
            reason = name.value.decode() if name.value else f"error {code}"
            raise FailedPreconditionError(f"{self._name(key)} failed with {reason}")
