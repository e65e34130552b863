"""A GPU driver for tests without a card. It maps the memfds that `--device emulated` exports.

Its functions are C function pointers with CUDA's or HIP's names, so the package's ctypes calls are
tested too. A stream does its work at once, unless it is held.
"""

import collections
import ctypes
import itertools
import mmap
import os
import threading

import pytest

from opwell._device import card, copies, driver

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_READY = 1, 2, 201, 600
TORCH_STREAM = 77
_JUNK = 0xCD

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [*[ctypes.c_size_t] * 2, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_size_t] * 2
_MAP_FIXED = 0x10


def uuid_of(ordinal):
    """Of one of the emulated GPUs."""
    return f"emulated gpu {ordinal}".encode().ljust(16, b"\0")


def _int(word):
    return ctypes.c_int(word).value


def _put(pointer, value, kind=ctypes.c_uint64):
    kind.from_address(pointer).value = value


class MockDriver:
    """`cards` has the daemon's ordinal for each GPU that this process sees."""

    def __init__(self, cards=(0,), hip_version=None, context_events=True):
        self.cards, self.hip_version = cards, hip_version
        # These are sizes by address.
        self.mapped, self.allocated, self.pinned = {}, {}, {}
        self.device_limit = 1 << 40
        self.calls = collections.Counter()
        # Error codes that functions give, by the names of the methods below.
        self.failures = {}
        # The work that each held stream has not done yet.
        self._held = {}
        # For each event, the held streams that it follows.
        self._events = {}
        self._handles = itertools.count(1000)
        self._thread = threading.local()
        self._lock = threading.RLock()
        self.library = type("Library", (), {})()
        for line in _NAMES.strip().splitlines():
            method, *names = line.split()
            name = names[hip_version is not None]
            if name != "-" and (context_events or method != "record_context"):
                setattr(self.library, name, self._as_c_function(method))

    def hold(self, stream):
        """Keeps the stream's later work from running, until `resume` or until it is waited for."""
        self._held[stream] = []

    def resume(self, stream):
        with self._lock:
            for work in self._held.pop(stream, ()):
                work()

    def enqueue(self, stream, work):
        with self._lock:
            self._held[stream].append(work) if stream in self._held else work()

    def is_held(self, stream):
        return stream in self._held

    @property
    def stack(self):
        """The calling thread's current GPUs."""
        return vars(self._thread).setdefault("stack", [] if self.hip_version is None else [0])

    def _as_c_function(self, name):
        method = getattr(self, "_" + name)

        def call(*arguments):
            with self._lock:
                self.calls[name] += 1
                if name not in _NEED_NO_CONTEXT and not self.stack:
                    return INVALID_CONTEXT
                return self.failures.get(name) or method(*arguments) or 0

        count = method.__code__.co_argcount - 1
        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * count)(call)

    def _init(self, flags):
        pass

    def _clear_error(self):
        pass

    def _capture_mode(self, mode):
        pass

    def _error_name(self, code, name):
        return INVALID_VALUE

    def _version(self, version):
        _put(version, self.hip_version[0] * 10**7 + self.hip_version[1] * 10**5 + 42, ctypes.c_int)

    def _count(self, count):
        _put(count, len(self.cards), ctypes.c_int)

    def _current(self, ordinal):
        _put(ordinal, self.stack[-1], ctypes.c_int)

    def _uuid(self, uuid, ordinal):
        ctypes.memmove(uuid, uuid_of(self.cards[_int(ordinal)]), 16)

    def _retain(self, context, ordinal):
        _put(context, 100 + _int(ordinal))

    def _push(self, context):
        self.stack.append(context - 100)

    def _pop(self, context):
        self.stack.pop()

    def _set_device(self, ordinal):
        self.stack[-1] = _int(ordinal)

    def _import(self, handle, shareable, kind):
        by_pointer = self.hip_version is not None and self.hip_version < (7, 1)
        if _int(kind) != 1 or by_pointer != (shareable >= 1 << 20):
            return INVALID_VALUE
        file = ctypes.c_int.from_address(shareable).value if by_pointer else shareable
        return _put(handle, os.dup(file))

    def _release(self, handle):
        os.close(handle)

    def _reserve(self, address, size, alignment, hint, flags):
        _put(address, _libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0))

    def _unreserve(self, address, size):
        _libc.munmap(address, size)

    def _map(self, address, size, offset, handle, flags):
        if size != os.fstat(handle).st_size:
            return INVALID_VALUE
        access = mmap.PROT_READ | mmap.PROT_WRITE
        _libc.mmap(address, size, access, mmap.MAP_SHARED | _MAP_FIXED, handle, 0)
        self.mapped[address] = size
        return 0

    def _unmap(self, address, size):
        return self.mapped.pop(address) != size

    def _set_access(self, address, size, access, count):
        return list((ctypes.c_int * 3).from_address(access)) != [1, self.stack[-1], 3]

    def _allocate_in(self, table, pointer, size):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        address = _libc.mmap(0, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        ctypes.memset(address, _JUNK, size)
        table[address] = size
        _put(pointer, address)

    def _allocate(self, pointer, size):
        if sum(self.allocated.values()) + size > self.device_limit:
            return OUT_OF_MEMORY
        return self._allocate_in(self.allocated, pointer, size)

    def _allocate_pinned(self, pointer, size, flags):
        self._allocate_in(self.pinned, pointer, size)

    def _free(self, address):
        _libc.munmap(address, self.allocated.pop(address))

    def _free_pinned(self, address):
        _libc.munmap(address, self.pinned.pop(address))

    def _copy(self, to, source, size, stream):
        self.enqueue(stream, lambda: ctypes.memmove(to, source, size))

    def _upload(self, to, source, size, stream):
        return self._copy(to, source, size, stream) if source in self.pinned else INVALID_VALUE

    def _download(self, to, source, size, stream):
        self._copy(to, source, size, stream)

    def _create(self, handle, flags):
        _put(handle, next(self._handles))

    def _follow(self, event, streams):
        self._events[event] = pending = set(streams)
        for stream in streams:
            self.enqueue(stream, lambda stream=stream: pending.discard(stream))

    def _record(self, event, stream):
        self._follow(event, [stream])

    def _record_context(self, context, event):
        self._follow(event, list(self._held))

    def _query(self, event):
        return NOT_READY if self._events[event] else 0

    def _wait(self, event):
        for stream in list(self._events[event]):
            self.resume(stream)

    def _synchronize(self):
        for stream in list(self._held):
            self.resume(stream)


_NEED_NO_CONTEXT = ("init", "count", "uuid", "retain", "push", "error_name")
_NAMES = """
init            cuInit                             hipInit
clear_error     -                                  hipGetLastError
capture_mode    cuThreadExchangeStreamCaptureMode  hipThreadExchangeStreamCaptureMode
error_name      cuGetErrorName                     -
version         -                                  hipRuntimeGetVersion
count           cuDeviceGetCount                   hipGetDeviceCount
current         cuCtxGetDevice                     hipGetDevice
uuid            cuDeviceGetUuid_v2                 hipDeviceGetUuid
retain          cuDevicePrimaryCtxRetain           -
push            cuCtxPushCurrent_v2                -
pop             cuCtxPopCurrent_v2                 -
set_device      -                                  hipSetDevice
import          cuMemImportFromShareableHandle     hipMemImportFromShareableHandle
release         cuMemRelease                       hipMemRelease
reserve         cuMemAddressReserve                hipMemAddressReserve
unreserve       cuMemAddressFree                   hipMemAddressFree
map             cuMemMap                           hipMemMap
unmap           cuMemUnmap                         hipMemUnmap
set_access      cuMemSetAccess                     hipMemSetAccess
allocate        cuMemAlloc_v2                      hipMalloc
allocate_pinned cuMemHostAlloc                     hipHostMalloc
free            cuMemFree_v2                       hipFree
free_pinned     cuMemFreeHost                      hipHostFree
copy            cuMemcpyDtoDAsync_v2               hipMemcpyDtoDAsync
upload          cuMemcpyHtoDAsync_v2               hipMemcpyHtoDAsync
download        cuMemcpyDtoHAsync_v2               hipMemcpyDtoHAsync
create          cuStreamCreate                     hipStreamCreateWithFlags
create          cuEventCreate                      hipEventCreateWithFlags
record          cuEventRecord                      hipEventRecord
record_context  cuCtxRecordEvent                   -
query           cuEventQuery                       hipEventQuery
wait            cuEventSynchronize                 hipEventSynchronize
synchronize     cuCtxSynchronize                   hipDeviceSynchronize
"""


class AsHostMemory:
    """Lets a framework that has no GPU read a capsule of the mock's memory."""

    def __init__(self, array, **options):
        self.capsule = array.__dlpack__(stream=1, max_version=(1, 0), **options)
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        device = (ctypes.c_int32 * 2).from_address(pointer_in(self.capsule, b"dltensor") + 8)
        assert tuple(device) == array.__dlpack_device__()
        device[:] = self.__dlpack_device__()

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        return self.capsule


def install(monkeypatch, **options):
    """Makes `find_card` use a new MockDriver, and `to_torch` give CPU tensors on TORCH_STREAM."""
    mock = MockDriver(**options)
    monkeypatch.setattr(driver, "open_library", lambda: (mock.library, bool(mock.hip_version)))
    monkeypatch.setattr(card, "_driver", None)
    monkeypatch.setattr(card, "_cards", {})
    monkeypatch.setattr(copies, "torch_place", lambda card: ("cpu", TORCH_STREAM))
    return mock


def driver_for(device, monkeypatch):
    """Prepares for a daemon on `device`. Returns the mock, or None if the driver is real."""
    if device == "cpu":
        pytest.skip("the CPU has no device regions")
    return install(monkeypatch) if device == "emulated" else None
