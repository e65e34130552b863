"""Records what TensorFlow and TensorFlow Addons give for the cases. See scripts/record.sh."""

import argparse
import sys

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa

from tests.conformance.case import RECORDED_FILE, digest, recorded
from tests.conformance.cases import CASES, HELPERS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    check = parser.parse_args().check

    tf.get_logger().setLevel("ERROR")
    values = {name: np.asarray(helper(tfa.image)) for name, helper in HELPERS.items()}
    for case in CASES:
        if case.peer:
            items = case.peer(tf, tfa, case.make_inputs())
            values[case.name] = digest(items) if case.peer_tolerance is None else np.stack(items)
    if not check:
        np.savez_compressed(RECORDED_FILE, **values)
    stored = recorded()
    stale = sorted(values.keys() ^ stored.keys()) or [
        name for name, value in values.items() if not np.allclose(value, stored[name], 1e-6, 1e-4)
    ]
    if stale:
        sys.exit(f"{RECORDED_FILE} is out of date: {', '.join(stale)}")
    print(f"{len(values)} results agree with TensorFlow {tf.__version__}, Addons {tfa.__version__}")


if __name__ == "__main__":
    main()
