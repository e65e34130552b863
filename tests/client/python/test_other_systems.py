"""Windows and macOS, as far as Linux can pretend. scripts/check-windows.sh uses a real Python."""

import pytest

from tests.support.daemons import Daemon
from tests.support.processes import run_python

# Other packages choose their ways first, since they are still on Linux.
PRETEND = """
import asyncio, concurrent.futures.process, ctypes, mmap, multiprocessing.popen_spawn_posix, os
import socket, sys, unittest
import google.protobuf.descriptor_pool, grpc, numpy.random, numpy.testing

sys.platform, sys.argv = {platform!r}, ["", {address!r}]
del socket.SOCK_SEQPACKET, mmap.MAP_POPULATE
if sys.platform == "win32":
    del os.fork, os.register_at_fork, os.getuid, socket.send_fds, socket.recv_fds
    del mmap.MAP_SHARED, mmap.MAP_PRIVATE, mmap.MAP_ANONYMOUS, mmap.PROT_READ, mmap.PROT_WRITE
    sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))

from tests.client.python import other_system
tests = unittest.defaultTestLoader.loadTestsFromModule(other_system)
# multiprocessing would believe the pretence.
tests = [test for suite in tests for test in suite if "spawned" not in test.id()]
assert tests and unittest.TextTestRunner().run(unittest.TestSuite(tests)).wasSuccessful()
"""


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_the_client_uses_tcp_and_nothing_that_the_system_lacks(platform):
    with Daemon(program="opwelld", listen=["127.0.0.1:0"]) as daemon:
        run_python(PRETEND.format(platform=platform, address=daemon.address))
