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

ROWS = {}  # by test
TURNS = 4
TURN_SECONDS = 0.2  # a call is repeated for this long in each turn, and its best time counts
SLOW_SECONDS = 4  # a longer call runs once


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="a folder of .npz files, each with X and perhaps y")
    parser.addoption("--seed", type=int, help="for the generated data (default: a fresh one)")
    parser.addoption("--large", action="store_true", help="run the command on full-size files")
    parser.addoption(
        "--write-docs", action="store_true", help="add this run to docs/performance.md"
    )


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


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: report.file_number(item.nodeid))


def pytest_terminal_summary(terminalreporter, config):
    if ROWS:
        rows = [row for each in ROWS.values() for row in each]
        terminalreporter.write(f"\n{report.machine()}\n\n{report.tables(rows)}")
        if config.getoption("--write-docs"):
            report.write_page(ROWS)


class Runner:
    """A call, with its best time so far and its result."""

    def __init__(self, call):
        self.call, self.seconds, self.result = call, math.inf, None

    def take_turn(self):
        if SLOW_SECONDS < self.seconds < math.inf:
            return
        time.sleep(0.15)  # lets the idle threads of BLAS and OpenMP stop spinning
        end = time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            self.result = None  # or a large one would make the next run fault in new memory
            start = time.perf_counter()
            self.result = self.call()
            self.seconds = min(self.seconds, time.perf_counter() - start)


@pytest.fixture
def race(benchmark):
    """Time calls in turns, so that a slow spell of the machine falls on all of them.

    A test's first call is also recorded by pytest-benchmark, for its --benchmark-compare.
    """
    is_first = True

    def run(*calls):
        nonlocal is_first
        runners = [Runner(call) for call in calls]
        for runner in runners * TURNS:
            runner.take_turn()
        if is_first:
            is_first = False
            benchmark.pedantic(calls[0], rounds=1 if runners[0].seconds > TURN_SECONDS else 3)
        return runners

    return run


@pytest.fixture
def data_folder(request):
    return request.config.getoption("--data") or pytest.skip("needs --data")


@pytest.fixture
def record(request):
    return lambda *row: ROWS.setdefault(request.node.nodeid, []).append(report.Row(*row))


@pytest.fixture
def compare(record):
    """Record two times. The ratio is a speed-up, or a cost where the target is an upper limit."""

    def add(table, work, own, other, target, judged=None, **more):
        cost = target is not None and target.at_most
        ratio = own / other if cost else other / own
        times = {
            "Ours": report.duration(own),
            "Baseline" if cost else "Peer": report.duration(other),
        }
        columns = {"Work": work, **times, "Cost" if cost else "Speed-up": f"{ratio:.2f}×", **more}
        record(table, columns, judged or ratio, target, other / own)

    return add
