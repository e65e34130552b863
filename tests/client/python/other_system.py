"""What the client does on Windows and macOS. Usage: other_system.py HOST:PORT

It needs only the client's own dependencies, so that it can run under a Windows Python.
"""

import asyncio
import multiprocessing
import os
import sys
import unittest
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal

import opwell

IMAGES = np.random.RandomState(0).randint(0, 256, (12, 500, 500, 3), np.uint8)
STEP = opwell.steps.translate([3, 0], fill_mode="wrap")
EXPECTED = np.roll(IMAGES, 3, axis=2)


class OtherSystem(unittest.TestCase):
    def setUp(self):
        os.environ.pop("OPWELL_ADDRESS", None)
        self.client = opwell.Client(sys.argv[1], timeout=60)
        self.addCleanup(self.client.close)

    def test_a_batch_goes_over_tcp_in_pieces(self):
        batch = self.client.empty(IMAGES.shape)
        batch[:] = IMAGES
        assert_array_equal(self.client.apply(batch, STEP), EXPECTED)
        assert self.client.transport_counts == opwell.TransportCounts(inline=3)

    def test_the_image_functions_follow_the_environment(self):
        os.environ["OPWELL_ADDRESS"] = self.client.address
        assert opwell.image.translate([[1, 2], [3, 4]], [1, 0]).tolist() == [[0, 1], [0, 3]]
        assert opwell.image.connected_components([[1, 0, 1]]).tolist() == [[1, 0, 2]]

    def test_threads_and_asyncio(self):
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(lambda image: self.client.apply([image], STEP), IMAGES))
        assert_array_equal(np.concatenate(results), EXPECTED)
        result = asyncio.run(self.client.run_async(IMAGES, [STEP]))
        assert_array_equal(result.outputs[0].dense(), EXPECTED)

    def test_a_spawned_worker(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            result = worker.submit(self.client.apply, IMAGES[:1], STEP).result()
        assert_array_equal(result, EXPECTED[:1])

    def test_the_daemons_errors(self):
        self.expect("swirl", self.client.apply, IMAGES[:1], opwell.Step("swirl"))

    def test_what_needs_linux_says_to_use_tcp(self):
        self.expect("no default address.*HOST:PORT", opwell.Client)
        self.expect("is a Unix socket.*HOST:PORT", opwell.Client, "unix:opwelld.sock")
        self.expect(r"serve\(\) cannot work.*HOST:PORT", opwell.serve().__enter__)

    def expect(self, message, function, *arguments):
        self.assertRaisesRegex(opwell.Error, message, function, *arguments)  # noqa: PT027


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
