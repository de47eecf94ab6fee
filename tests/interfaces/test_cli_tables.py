"""Tables as other programs write them give the array's own labels."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import blobs
from numpy.testing import assert_allclose, assert_array_equal

from birch_fast import cluster
from birch_fast.cli import _blocks, _dataset, main

X = (blobs(200)[0] @ [[300, 20, 1], [10, -200, 2]]).round(2) + 0.004
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LABELS = cluster(X, 4).labels
pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def call(path, *flags, output="labels.npy"):
        status = main(["cluster", path, "-k", "4", "-o", output, "--json", *flags])
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out) | {"labels": np.load(output) if output.endswith("npy") else None}

    return call


@pytest.fixture
def fail(capsys):
    def call(path, *flags):
        assert main(["cluster", path, "-k", "4", *flags]) == 1
        return capsys.readouterr().err

    return call


def lines(form, separator, rows=X):
    return "".join(separator.join(map(form, row)) + "\n" for row in rows)


def with_csv_module(path, values, separator):
    with open(path, "w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(values.tolist())


WRITERS = {
    "pandas": lambda path, values, sep: pd.DataFrame(values).to_csv(path, sep=sep),
    "pandas, named": lambda path, values, sep: (
        pd.DataFrame(values).add_prefix("v").to_csv(path, sep=sep, index=False)
    ),
    "pandas, commas": lambda path, values, _: (
        pd.DataFrame(values).add_prefix("v").to_csv(path, sep=";", decimal=",")
    ),
    "polars": lambda path, values, sep: pl.DataFrame(values).write_csv(path, separator=sep),
    "numpy": lambda path, values, _: np.savetxt(path, values),
    "numpy, titled": lambda path, values, sep: np.savetxt(
        path,
        values,
        delimiter=sep,
        header="Made by a run of the model\nwith all of its defaults, twice over",
    ),
    "csv": with_csv_module,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("seed", range(8))
def test_random_tables_come_back_whole(run, writer, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(12, 300), 1 + seed % 4
    values = rng.normal(size=(n, d)) * 10.0 ** rng.integers(-6, 7, d)
    if seed > 3:
        values[:, 0] = rng.integers(-5, 2000, n)
    WRITERS[writer]("in.csv", values, ",;\t"[seed % 3])
    assert_array_equal(run("in.csv")["labels"], cluster(values, 4).labels)


def german(value):
    return f"{value:,.3f}".translate(str.maketrans(",.", ".,"))


TEXTS = {
    "numbered names": pd.DataFrame(X).to_csv(index=False),
    "a joined index": FRAME.set_axis(np.arange(200) % 50).to_csv(),
    "R": '"a" "b" "c"\n' + "".join(f'"{i + 1}" {a} {b} {c}\n' for i, (a, b, c) in enumerate(X)),
    "a comment as wide as the table": "# my data\n" + lines(str, " "),
    "decimal commas": lines(lambda value: str(value).replace(".", ","), ";"),
    "decimal commas and spaces": lines(lambda value: str(value).replace(".", ","), " "),
    "grouped thousands": "a,b,c\n" + lines(lambda value: f'"{value:,.3f}"', ","),
    "German thousands": "a;b;c\n" + lines(german, ";"),
    "aligned": lines(lambda value: f"{value:14.3f}", ""),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_as_people_save_it(run, kind):
    Path("in.txt").write_text(TEXTS[kind])
    report = run("in.txt")
    assert_array_equal(report["labels"], LABELS)
    assert report["inertia"] == pytest.approx(cluster(X, 4).inertia)
    assert report["columns"][0] in ("a", "0", "column1")


@pytest.mark.parametrize(
    "form",
    [str, german, lambda value: f"{value:,.3f}", lambda value: f"{round(value * 1000)}e-3"],
    ids=["plain", "German", "grouped", "exponent"],
)
def test_the_unicode_minus_is_a_minus(run, form):
    # All are negative, so that no other cell can tell the notation.
    text = "a;b;c\n" + lines(form, ";", X - X.max() - 1)
    Path("hyphen.csv").write_text(text)
    Path("minus.csv").write_text(text.replace("-", "\u2212"), "utf-8")
    report = run("minus.csv")
    assert_array_equal(report["labels"], LABELS)
    assert report["clusters"] == run("hyphen.csv")["clusters"]


@pytest.mark.parametrize("cell", ["\u2212", "\u2212-1", "1\u22122"])
def test_a_stray_unicode_minus_is_no_number(fail, cell):
    Path("in.csv").write_text("a,b,c\n" + lines(str, ",") + f"1,{cell},3\n", "utf-8")
    assert "not a plain, finite number" in fail("in.csv")


def test_what_reads_two_ways_is_asked_about(run, fail, rng):
    values = rng.integers(100, 1000, (50, 2))
    Path("in.txt").write_text(lines(str, " ", values))
    assert_array_equal(run("in.txt")["labels"], cluster(values, 4).labels)
    Path("in.csv").write_text("a;b\n" + lines(lambda value: f"1,{value}", ";", values))
    assert "--decimal-comma" in fail("in.csv")
    as_fractions = run("in.csv", "--decimal-comma")["inertia"]
    assert run("in.csv", "--no-decimal-comma")["inertia"] == pytest.approx(1e6 * as_fractions)
    FRAME["a"].rename(0).to_csv("in.csv", index=False)
    assert "--header" in fail("in.csv")


@pytest.mark.parametrize("rents", [[550, 620, 1450, 1520, 2350], [555, 621, 1457, 1523, 2351]])
def test_thousands_with_a_dot_are_not_taken_for_fractions(run, fail, rents):
    rows = "".join(f"{2 + at % 2};{rent:,}\n" for at, rent in enumerate(rents))
    Path("in.csv").write_text("rooms;rent\n" + rows.replace(",", "."))
    assert "--decimal-comma" in fail("in.csv")
    assert run("in.csv", "--decimal-comma")["inertia"] > 1000
    Path("in.csv").write_text("rooms;rent\n2;1.457\n3;-1\n2;1.520\n3;999\n2;2.351\n")
    assert run("in.csv")["inertia"] < 1


def test_one_column_with_decimal_commas_gets_the_advice_that_works(run, fail):
    Path("in.csv").write_text("price\n1,5\n1,7\n2,1\n9,5\n9,9\n")
    assert "If 9,9 is one number, pass --decimal-comma" in fail("in.csv")
    assert run("in.csv", "--decimal-comma")["inertia"] == pytest.approx(0.02)


def test_an_unclosed_quote_above_a_missing_cell(fail):
    rows = FRAME.assign(note="ok").astype(str).to_numpy()
    rows[20, 3], rows[21, 0], rows[29, 3] = '"oops', "NA", 'done"'
    Path("in.csv").write_text("a,b,c,note\n" + lines(str, ",", rows))
    assert "row 22 has a quote that is not closed" in fail("in.csv", "--skip-bad-rows")


@pytest.mark.parametrize("block", range(80, 120, 3))
def test_quoted_line_ends_at_the_edge_of_a_block(run, monkeypatch, block):
    monkeypatch.setattr(_blocks, "SAMPLE_CHARACTERS", block)
    FRAME.assign(note="one\r\ntwo").to_csv("in.csv", index=False)
    run("in.csv", output="out.parquet")
    assert pq.read_table("out.parquet")["note"].to_pylist() == ["one\r\ntwo"] * 200


def test_parquet_leaves_out_the_index_and_keys_and_reads_back(run, rng):
    frame = FRAME.assign(key=rng.integers(10**17, 10**18, 200)).set_axis(np.arange(200) % 50)
    frame.to_parquet("in.parquet")
    assert run("in.parquet", output="out.parquet")["columns"] == ["a", "b", "c"]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame.assign(cluster=LABELS))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float64(), 3)], ids=str)
def test_a_column_of_vectors_is_the_features(run, fail, monkeypatch, kind, streamed):
    if streamed:
        monkeypatch.setattr(_dataset, "IN_MEMORY_VECTOR_VALUES", 10)
    table = pa.table({"id": range(200), "year": X[:, 0], "vector": pa.array(X.tolist(), kind)})
    pq.write_table(table, "in.parquet")
    report = run("in.parquet", "--model", "model")
    assert_array_equal(report["labels"], LABELS)
    assert report["left_out"] == {"id": "numbers the rows", "year": "beside the vectors"}
    assert main(["predict", "model", "in.parquet", "-o", "again.parquet"]) == 0
    assert pq.read_table("again.parquet") == table.append_column("cluster", pa.array(LABELS))
    pq.write_table(table.append_column("other", table["vector"]), "in.parquet")
    assert "--columns" in fail("in.parquet")


def test_vectors_can_be_chosen_with_other_columns(run):
    pq.write_table(pa.table({"a": X[:, 0], "rest": X[:, 1:].tolist()}), "in.parquet")
    report = run("in.parquet", "--columns", "a,rest", "--model", "model")
    assert report["columns"] == ["a", "rest[0]", "rest[1]"]
    assert main(["predict", "model", "in.parquet", "-o", "again.npy"]) == 0
    assert_array_equal(np.load("again.npy"), LABELS)


def test_an_id_is_not_clustered_for_want_of_anything_else(fail):
    pd.DataFrame({"id": range(200), "name": "x"}).to_parquet("in.parquet")
    assert "id: numbers the rows" in fail("in.parquet")


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_times_are_seconds_in_any_unit(run, unit):
    seconds = np.repeat([0, 1000, 5000, 9000], 50) + 1_700_000_000
    pq.write_table(pa.table({"t": seconds.astype("M8[s]").astype(f"M8[{unit}]")}), "in.parquet")
    centers = [each["center"][0] for each in run("in.parquet", "--columns", "t")["clusters"]]
    assert_array_equal(sorted(centers), np.unique(seconds))


def test_a_partitioned_folder_is_one_table(run, fail):
    FRAME.assign(city=np.repeat(["Oslo", "Rio"], 100)).to_parquet("parts", partition_cols=["city"])
    FRAME[:0].to_parquet("parts/city=Oslo/0.parquet")
    Path("parts/_SUCCESS").touch()
    run("parts", output="out.parquet")
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out[["a", "b", "c", "cluster"]], np.c_[X, LABELS])
    assert list(out["city"]) == list(pd.read_parquet("parts")["city"])
    assert "a part of the input" in fail("parts", "-o", "parts/out.parquet")


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    notes = ["=1+1", "@SUM(A1)", "+cmd|x", " -2+3", "-5", "-1,5", "-", "a=b"]
    FRAME.assign(**{"=note": notes * 25}).to_csv("in.csv", index=False)
    assert run("in.csv", output="out.csv")["guarded_cells"] == 101
    out = pd.read_csv("out.csv")
    assert list(out["'=note"][:8]) == ["'" + note for note in notes[:4]] + notes[4:]
    assert_allclose(out[["a", "b", "c"]], X, rtol=1e-15)
    run("in.csv", "--raw-text", output="out.csv")
    assert list(pd.read_csv("out.csv")["=note"][:8]) == notes


@pytest.mark.parametrize("missing", ["skip", "mean"])
@pytest.mark.parametrize("path", ["in.csv", "in.parquet", "in.npy"])
def test_gaps(run, fail, missing, path):
    gappy = FRAME.mask(np.arange(600).reshape(200, 3) % 71 == 5)
    gappy.to_csv("in.csv", index=False, na_rep="NA")
    gappy.to_parquet("in.parquet")
    np.save("in.npy", gappy)
    labels = run(path, "--missing", missing, "--model", "model", "--plot", "out.png")["labels"]
    assert_array_equal(labels, cluster(gappy, 4, missing=missing).labels)
    assert main(["predict", "model", path, "-o", "again.npy"]) == 0
    assert_array_equal(np.load("again.npy"), labels)
    gappy.to_csv("in.csv", index=False, na_rep="oops")
    assert "'oops'" in fail("in.csv", "--missing", missing)


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"])
def test_representatives_are_the_rows_nearest_to_the_centres(run, path):
    frame = FRAME.assign(name=[f"row {at}" for at in range(200)])
    frame = pd.concat([frame[:1].assign(a=np.nan), frame], ignore_index=True)
    frame.to_csv("in.csv", index=False)
    frame.to_parquet("in.parquet")
    nearest = ((X[:, None] - cluster(X, 4).centers) ** 2).sum(axis=2).argmin(axis=0)
    for output in ("rows.csv", "rows.parquet", "rows.npy"):
        run(path, "--skip-bad-rows", "--representatives", output)
    for found in (pd.read_csv("rows.csv"), pd.read_parquet("rows.parquet")):
        assert list(found["name"]) == [f"row {at}" for at in nearest]
        assert_allclose(found[["a", "b", "c", "cluster"]], np.c_[X[nearest], range(4)])
    assert_array_equal(np.load("rows.npy"), X[nearest])


def test_a_start_keeps_its_ids(run):
    FRAME.to_csv("in.csv", index=False)
    np.save("Start.npy", cluster(X, 4).centers[::-1])
    assert_array_equal(run("in.csv", "--init", "Start.npy", "--model", "M")["labels"], 3 - LABELS)
    FRAME[["c", "a", "b"]].to_csv("in.csv", index=False)
    assert_array_equal(run("in.csv", "--init", "M")["labels"], 3 - LABELS)


def test_the_report_leads_with_the_column_that_decides(capsys, rng):
    table = pd.DataFrame(rng.normal(size=(500, 9))).add_prefix("x")
    table.assign(flight=rng.integers(9000, size=500)).to_csv("in.csv", index=False)
    assert main(["cluster", "in.csv", "-k", "4"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Decided by   flight 100%") and "--standardize" in out
    assert "radius   flight" in out
    assert main(["cluster", "in.csv", "-k", "4", "--standardize"]) == 0
    assert "--standardize" not in capsys.readouterr().out


def test_folder_keys_with_leading_zeros_are_codes(run):
    for code, part in (("02134", FRAME[:100]), ("90210", FRAME[100:])):
        Path(f"parts/zip={code}").mkdir(parents=True)
        part.to_parquet(f"parts/zip={code}/0.parquet", index=False)
    run("parts", output="out.parquet")
    written = pq.read_table("out.parquet")
    assert written["zip"][0].as_py() == "02134"
    assert_array_equal(written["cluster"], LABELS)


def test_files_that_differ_in_a_type_keep_every_value(run):
    Path("parts").mkdir()
    FRAME[:100].assign(size=np.float32(1), code=7).to_parquet("parts/0.parquet", index=False)
    FRAME[100:].assign(size=16777217.25, code="007").to_parquet("parts/1.parquet", index=False)
    run("parts", "--columns", "a,b,c", "--representatives", "real.parquet", output="out.parquet")
    written = pd.read_parquet("out.parquet")
    assert (written["size"].iloc[-1], *written["code"].iloc[[0, -1]]) == (16777217.25, "7", "007")
    assert set(pd.read_parquet("real.parquet")["size"]) <= {1, 16777217.25}


def test_a_column_of_string_views_is_passed_through(run):
    names = pa.array([None, *map("row {}".format, range(199))], pa.string_view())
    pq.write_table(pa.table(FRAME).append_column("name", names), "in.parquet")
    run("in.parquet", "--representatives", "real.csv", output="out.parquet")
    assert pq.read_table("out.parquet")["name"].to_pylist() == names.to_pylist()


def test_quoted_numbers_after_a_comma_and_a_space(run):
    rows = (", ".join(f'"{value}"' for value in row) for row in [["a", "b", "c"], *X.tolist()])
    Path("in.csv").write_text("\n".join(rows))
    assert_array_equal(run("in.csv")["labels"], LABELS)


def test_a_compressed_output_records_no_file_name(run):
    FRAME.to_csv("in.csv", index=False)
    run("in.csv", output="out.csv.gz")
    assert not Path("out.csv.gz").read_bytes()[3] & 8  # the header's flag for a name
    assert_array_equal(pd.read_csv("out.csv.gz")["cluster"], LABELS)


def test_a_model_to_start_from_passes_on_how_it_prepared_its_rows(run):
    frame = FRAME.assign(c=np.random.default_rng(0).normal(0, 1e6, len(X)))
    frame.loc[3, "a"] = np.nan
    frame.to_csv("in.csv", index=False)
    first = run("in.csv", "--standardize", "--missing", "mean", "--model", "M")["labels"]
    assert_array_equal(run("in.csv", "--init", "M")["labels"], first)


def test_a_nullable_flag_as_a_folder_key_reads_back(run):
    flags = pd.array([True] * 100 + [False] * 100, "boolean")
    FRAME.assign(flag=flags).to_parquet("parts", partition_cols=["flag"], index=False)
    run("parts", output="out.parquet")
    assert len(set(pd.read_parquet("out.parquet")["flag"])) == 2


def test_a_column_that_parts_the_clusters_is_not_blamed_on_its_units(run, rng):
    rows = rng.normal(size=(4000, 3))
    rows[:, 0] += 30 * rng.integers(4, size=4000)
    np.save("in.npy", rows)
    assert not run("in.npy")["lopsided"]
    np.save("in.npy", rows * [1, 1000, 1])
    assert run("in.npy")["lopsided"]
