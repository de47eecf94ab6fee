"""Feed the model loader damaged files, guided by coverage. It needs `pip install atheris`.

    python tests/fuzz_loader.py SECONDS [libFuzzer's options, a corpus folder, or a finding to replay]

An input is a recipe: a byte that picks a saved model, one that picks the kind of damage, and then
the edits. A file damaged as bytes must be refused or load as the original. The others have arrays
or header values changed under a fresh checksum, to reach the checks behind it; they must be refused
or be usable. Anything else, a crash or a hang included, is a finding. Only Python code guides it.
"""

import io
import json
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["birch_fast"])
else:
    instrumented = nullcontext()

with instrumented:
    from birch_fast import Clustering, cluster
    from birch_fast._clustering import model_of
    from birch_fast._model import state_of
    from birch_fast._storage import FORMAT_VERSION, HEADER, checksum

ODD_NUMBERS = [0, 1, -1, 2, 3, 5, 50, 10**4, 2**31, 2**62, -(2**62)]
ODD_NUMBERS += [0.5, 1e-300, 1e100, 1e300, np.nan, np.inf]
WORDS = ["", "auto", "standard", "canonical", "any", "elliptical", "mean", "skip", "average"]
WORDS += ["centers", "targets", "mixture"]
ODD_VALUES = [*ODD_NUMBERS, *WORDS, None, True, False, [], [1, 2], {}]
EDIT_SIZE, MOST_EDITS = 6, 4


def originals():
    """Each kind of model as fitted, as a stream that has just grown, and as one read since."""
    rng = np.random.default_rng(0)
    for n_features, n_clusters, more in [
        (2, 3, {"branching_factor": 3}),
        (3, 3, {"threshold": 0.7, "branching_factor": 4, "refine": 0, "feature_scale": 2}),
        (30, 3, {"outliers": True, "max_subclusters": 20, "leaf_capacity": 4}),
        (2, 3, {"memory_limit": "30KB", "branching_factor": 4, "linkage": "average"}),
        (2, 3, {"shape": "any"}),
        (2, "auto", {"shape": "any", "outliers": True}),
        (3, 3, {"shape": "elliptical"}),
        (2, 3, {"shape": "elliptical", "outliers": True}),
        (2, None, {"max_diameter": 6.0}),
        (2, None, {"rms_diameter": 3.0}),
        (2, 3, {"outliers": 0.05}),
        (2, 3, {"half_life": 100}),
        (3, 3, {"missing": "mean"}),
        (2, 3, {"init": [[0, 0], [10, 10], [20, 20]]}),
    ]:
        X = rng.standard_t(2, (120, n_features)) + 10 * rng.integers(3, size=(120, 1))
        if "missing" in more:
            X[::7, 0] = np.nan
        model = cluster(X, n_clusters, **more)
        yield model, X
        yield model.update(X[:9]), X
        model.predict(X)
        model.update(X[:2]).predict(X)
        yield model, X


def pick(options, number):
    return options[number % len(options)]


def damage_bytes(data, way, where, at, value):
    at = (where << 16 | at) % (len(data) + 1)
    way %= 4
    if way == 0 and at < len(data):
        data[at] ^= 1 << value % 8
    elif way == 1:
        data[at : at + value % 9] = bytes([value & 255]) * (value // 9 % 9)
    elif way == 2:
        data[at : at + 4] = b"\xff\xff\xff\x7f"
    else:
        del data[at:]


def places(part):
    """Every (container, key) of the header, at any depth."""
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(len(part)):
            yield part, key
            yield from places(part[key])


def damage_state(header, arrays, way, where, at, value):
    name, way = pick(list(arrays), where), way % 12
    array = arrays[name] = np.array(arrays[name])
    if way < 4:
        part, key = pick(list(places(header)), at)
        if way:
            part[key] = json.loads(json.dumps(pick(ODD_VALUES, value)))
        else:
            del part[key]
    elif way < 7 and array.size:
        array.put(at % array.size, np.array(pick(ODD_NUMBERS, value)).astype(array.dtype))
    elif way == 7:
        array[...] = np.array(pick(ODD_NUMBERS, value)).astype(array.dtype)
    elif way == 8 and array.ndim:
        shapes = [array[:-1], array[:0], array[::-1], array.T, np.r_[array, array], array[None]]
        arrays[name] = pick(shapes, value)
    elif way == 9 and array.dtype.kind != "U":
        arrays[name] = array.astype(pick(["f4", "i4", "i8", ">f8", "u1", "U2"], value))
    elif way == 10:  # arrays that must agree in length, cut together
        for other, values in arrays.items():
            if other.split("_")[0] == name.split("_")[0] and np.ndim(values):
                arrays[other] = values[: value % 3]
    else:
        del arrays[name]


def file_of(header, arrays):
    arrays = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays}
    np.savez(file := io.BytesIO(), **arrays, checksum=checksum(arrays))
    return file.getvalue()


def use(model, X):
    """A ValueError is the way to refuse: a model with other parameters may not take these rows."""
    for action in (
        lambda: model.predict(X),
        lambda: model.predict_proba(X),
        lambda: model.transform(X),
        lambda: model.score_samples(X),
        lambda: (model.labels, model.cluster_covariances, model.linkage_matrix),
        lambda: str(model.summary()),
        lambda: model.update(X[:2]).predict(X),
        lambda: model.update(X).predict(X),
        lambda: state_of(model_of(model)),
        lambda: model.tree.condense(5).leaves(),
    ):
        with suppress(ValueError):
            action()


class Target:
    def __init__(self, folder):
        self.path, self.cases = Path(folder) / "model", []
        for model, X in originals():
            model.save(self.path)
            data = self.path.read_bytes()
            self.cases.append((state_of(model_of(Clustering.load(self.path))), data, X))

    def __call__(self, recipe):
        recipe = recipe.ljust(2, b"\0")
        state, data, X = pick(self.cases, recipe[0])
        as_bytes = recipe[1] % 4 == 3
        whole = min((len(recipe) - 2) // EDIT_SIZE, MOST_EDITS)
        edits = np.frombuffer(recipe[2 : 2 + whole * EDIT_SIZE], "u1,u1,<u2,<u2").tolist()
        if as_bytes:
            data = bytearray(data)
            for edit in edits:
                damage_bytes(data, *edit)
        else:
            header = {"format": FORMAT_VERSION, "kind": "Clustering", **state.header}
            header, arrays = json.loads(json.dumps(header)), dict(state.arrays)
            for edit in edits:
                damage_state(header, arrays, *edit)
            data = file_of(header, arrays)
        self.path.write_bytes(data)
        try:
            model = Clustering.load(self.path)
        except ValueError:
            assert edits, "an undamaged file was refused"
            return "refused"
        if as_bytes:
            np.testing.assert_equal(state_of(model_of(model)), state)
        use(model, X)
        return "loaded"


def fuzz(folder, n_runs):
    """Without guidance, and so without atheris."""
    rng, target = np.random.default_rng(0), Target(folder)
    return Counter(target(rng.bytes(2 + EDIT_SIZE)) for _ in range(n_runs))


def main(seconds, *more):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        target, seeds = Target(scratch), Path(scratch, "seeds")
        seeds.mkdir()
        rng = np.random.default_rng(0)
        for case in range(len(target.cases)):
            (seeds / f"{case}").write_bytes(bytes([case, 0]))
            for kind in (0, 3):
                (seeds / f"{case}-{kind}").write_bytes(bytes([case, kind]) + rng.bytes(EDIT_SIZE))
        options = [f"-max_total_time={seconds}", f"-max_len={2 + MOST_EDITS * EDIT_SIZE}"]
        options += ["-len_control=0", "-timeout=20"]
        options += [f"-artifact_prefix={tempfile.gettempdir()}/", *more]
        if not any(Path(each).is_file() for each in more):
            options.append(str(seeds))
        atheris.Setup([sys.argv[0], *options], lambda recipe: target(recipe) and None)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
