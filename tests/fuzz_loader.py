"""Feed the model loader damaged files:  python tests/fuzz_loader.py SECONDS [SEED]

Half are damaged as bytes, and must be refused or load as the original. The others have an array
or a header value changed under a fresh checksum, to reach the checks behind it; they must be
refused or be usable. Anything else, a crash included, is a finding.
"""

import json
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from birch_fast import Clustering, cluster
from birch_fast._clustering import model_of
from birch_fast._model import state_of
from birch_fast._storage import State, save_state

ODD_NUMBERS = [
    0,
    1,
    -1,
    2,
    3,
    5,
    50,
    10**4,
    2**31,
    2**62,
    -(2**62),
    0.5,
    1e-300,
    1e300,
    np.nan,
    np.inf,
]
ODD_VALUES = [*ODD_NUMBERS, None, True, "auto", "standard", "canonical", "", [], [1, 2], {}]


def originals():
    rng = np.random.default_rng(0)
    for n_features, more in [
        (2, {"branching_factor": 3}),
        (3, {"threshold": 0.7, "branching_factor": 4, "refine": 0, "feature_scale": 2}),
        (30, {"outliers": True, "max_subclusters": 20, "leaf_capacity": 4}),
        (2, {"memory_limit": "30KB", "branching_factor": 4, "linkage": "average"}),
    ]:
        X = rng.standard_t(2, (120, n_features))
        yield cluster(X, 3, **more), X
        yield cluster(X, 3, **more).update(X[:9]), X


def damage_bytes(rng, data):
    data, at = bytearray(data), int(rng.integers(len(data)))
    way = rng.integers(4)
    if way == 0:
        data[at] ^= 1 << rng.integers(8)
    elif way == 1:
        data[at : at + int(rng.integers(9))] = rng.bytes(int(rng.integers(9)))
    elif way == 2:
        data[at : at + 4] = b"\xff\xff\xff\x7f"
    else:
        del data[at:]
    return bytes(data)


def damage_state(rng, state):
    def pick(options):
        return options[rng.integers(len(options))]

    header, arrays = json.loads(json.dumps(state.header)), dict(state.arrays)
    name, way = pick(list(arrays)), rng.integers(8)
    array = arrays[name] = np.array(arrays[name])
    if way < 2:
        part = pick([header, header["tree"], header["parameters"], header["tree"]["parameters"]])
        part[pick(list(part))] = pick(ODD_VALUES)
    elif way < 5 and array.size:
        array.put(rng.integers(array.size), np.array(pick(ODD_NUMBERS)).astype(array.dtype))
    elif way == 5 and array.ndim:
        arrays[name] = pick(
            [array[:-1], array[:0], array[::-1], array.T, np.r_[array, array], array[None]]
        )
    elif way == 6:
        arrays[name] = array.astype(pick(["f4", "i4", "i8", ">f8", "u1", "U2"]))
    else:
        del arrays[name]
    return State(header, arrays)


def use(model, X):
    try:
        for method in (
            model.predict,
            model.transform,
            model.score_samples,
            model.update,
            model.predict,
        ):
            method(X)
        model.tree.condense(5).leaves()
    except ValueError:
        pass


def fuzz(folder, n_runs=sys.maxsize, seconds=np.inf, seed=0):
    rng, path, outcomes = np.random.default_rng(seed), Path(folder) / "model", Counter()
    cases = []
    for model, X in originals():
        model.save(path)
        cases.append((state_of(model_of(model)), path.read_bytes(), X))
    end = time.monotonic() + seconds
    while outcomes.total() < n_runs and time.monotonic() < end:
        state, data, X = cases[rng.integers(len(cases))]
        as_bytes = rng.random() < 0.5
        if as_bytes:
            path.write_bytes(damage_bytes(rng, data))
        else:
            save_state(path, "Clustering", damage_state(rng, state))
        try:
            model = Clustering.load(path)
        except ValueError:
            outcomes["refused"] += 1
            continue
        outcomes["loaded"] += 1
        if as_bytes:
            np.testing.assert_equal(state_of(model_of(model)), state)
        use(model, X)
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz(scratch, seconds=float(sys.argv[1]), seed=int([*sys.argv, 0][2]))))
