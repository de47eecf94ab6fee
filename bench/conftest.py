"""Options, and the fixtures that time a call beside its peers and record the result."""

import math
import os
import secrets
import time
from pathlib import Path

import numpy as np
import pytest
import report
import workloads

ROWS = []
SECONDS_EACH = 0.8  # a call is repeated for about this long, and its best time counts


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder of .npz files, each with X and perhaps y")
    parser.addoption("--seed", type=int, help="for the generated data (default: a fresh one)")
    parser.addoption("--large", action="store_true", help="run the command on full-size files")
    parser.addoption("--write-docs", action="store_true", help="rewrite docs/performance.md")


def pytest_configure(config):
    seed = config.getoption("--seed")
    workloads.settings["seed"] = secrets.randbelow(10**6) if seed is None else seed
    if {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & os.environ.keys():
        raise pytest.UsageError("unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE: they slow the peers")


def pytest_generate_tests(metafunc):
    folder = metafunc.config.getoption("--data")
    for name, member in (("dense_set", "X"), ("sparse_set", "indptr")):
        if name in metafunc.fixturenames:
            paths = sorted(folder.glob("*.npz")) if folder else []
            paths = [path for path in paths if member in np.load(path)]
            metafunc.parametrize(name, paths, ids=lambda path: path.stem)


def pytest_terminal_summary(terminalreporter, config):
    if ROWS:
        terminalreporter.write(f"\n{report.machine()}\n\n{report.tables(ROWS)}")
        if config.getoption("--write-docs"):
            report.write_page(ROWS)


def first_run(call):
    """Its time and result, and how many rounds to go on for."""
    time.sleep(0.2)  # lets the idle threads of BLAS and OpenMP stop spinning
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return (
        seconds,
        result,
        min(max(math.ceil(SECONDS_EACH / seconds), 3 if seconds < 0.7 else 1), 200),
    )


def best_time(call):
    best, result, rounds = first_run(call)
    for _ in range(rounds if best < 3 else 0):
        start = time.perf_counter()
        call()
        best = min(best, time.perf_counter() - start)
    return best, result


@pytest.fixture
def timed():
    """For peers: the best time of a call, and its result."""
    return best_time


@pytest.fixture
def ours(benchmark):
    """The same for the call under test, which pytest-benchmark records."""

    def measure(call):
        seconds, result, rounds = first_run(call)
        benchmark.pedantic(call, rounds=rounds)
        return min(seconds, benchmark.stats.stats.min), result

    return measure


@pytest.fixture
def record():
    return lambda *row: ROWS.append(report.Row(*row))


@pytest.fixture
def compare(record):
    """Record two times. The ratio is a speed-up, or a cost where the target is an upper limit."""

    def add(table, work, own, other, target, **more):
        cost = target is not None and target.at_most
        ratio = own / other if cost else other / own
        times = {
            "Ours": report.duration(own),
            "Baseline" if cost else "Peer": report.duration(other),
        }
        columns = {"Work": work, **times, "Cost" if cost else "Speed-up": f"{ratio:.2f}×", **more}
        record(table, columns, ratio, target)

    return add
