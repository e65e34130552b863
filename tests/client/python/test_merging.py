"""Groups of small calls that share a message."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from opwell._transport import merging


def test_a_group_whose_leader_was_interrupted_holds_nobody_for_ever(monkeypatch):
    monkeypatch.setattr(merging, "_LEADERLESS_SECONDS", 0.05)
    merger, busy, may_end = merging.Merger(), threading.Barrier(3), threading.Event()
    run = merger.run

    def slow(calls):
        busy.wait()
        may_end.wait()
        return calls

    def interrupted(*_):
        raise KeyboardInterrupt

    with ThreadPoolExecutor() as threads:
        others = [threads.submit(run, "other", 0, slow, math.inf) for _ in range(2)]
        busy.wait()
        with monkeypatch.context() as patch:
            patch.setattr(merger, "_lead", interrupted)
            with pytest.raises(KeyboardInterrupt):
                run("kind", 1, list, math.inf)
        may_end.set()
        assert [each.result() for each in others] == [0, 0]
    # The first goes again alone, and the next finds no group to wait for.
    assert [run("kind", call, list, math.inf) for call in (2, 3)] == [None, 3]
