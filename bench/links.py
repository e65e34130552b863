"""TCP links on this host: `python -m bench.links ADDRESS MILLISECONDS` is a delaying proxy."""

import contextlib
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

_CHUNK_BYTES = 1 << 20


def free_tcp_address() -> str:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextlib.contextmanager
def delayed(address: str, milliseconds: float) -> Iterator[str]:
    """Gives an address that leads to `address`, and adds this much to a round trip.

    The proxy takes whatever it is sent, so HTTP/2's windows limit a caller, and TCP's do not.
    """
    if not milliseconds:
        yield address
        return
    command = [sys.executable, __file__, address, str(milliseconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        assert proxy.stdout is not None
        yield proxy.stdout.readline().decode().strip()


def _carry(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    chunks: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with contextlib.suppress(OSError):
            while (chunk := chunks.get())[1]:
                if (early := chunk[0] - time.monotonic()) > 0:
                    time.sleep(early)
                sink.sendall(chunk[1])
            sink.shutdown(socket.SHUT_WR)

    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=deliver, daemon=True).start()
    with contextlib.suppress(OSError):
        while data := source.recv(_CHUNK_BYTES):
            chunks.put((time.monotonic() + seconds, data))
    chunks.put((0, b""))


def _accept(listener: socket.socket, address: str, seconds: float) -> None:
    host, _, port = address.rpartition(":")
    while True:
        ends = listener.accept()[0], socket.create_connection((host, int(port)))
        for source, sink in (ends, ends[::-1]):
            threading.Thread(target=_carry, args=(source, sink, seconds), daemon=True).start()


def main() -> None:
    """It ends when its standard input closes."""
    listener = socket.create_server(("127.0.0.1", 0))
    arguments = listener, sys.argv[1], float(sys.argv[2]) / 2e3
    threading.Thread(target=_accept, args=arguments, daemon=True).start()
    print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
