import csv
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import ari, blobs, needs_linux, run_python
from numpy.testing import assert_allclose, assert_array_equal

from birch_fast import Birch, cluster
from birch_fast.cli import _commands, _dataset, main

X, LABELS = blobs(200)
X = X.round(3)
HEADER = "id,name,zip,x,y\n"
BODY = "".join(f"{i + 1},Zoë {i},0{1000 + i % 7},{x},{y}\n" for i, (x, y) in enumerate(X))
CLEAN = HEADER + BODY
EXPECTED = cluster(X, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("clean.csv", CLEAN)


@pytest.fixture
def run(capsys):
    def call(*arguments):
        status, (out, err) = main([*arguments, "--json"]), capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out)

    return call


@pytest.fixture
def fail(capsys):
    def call(*arguments):
        before = sorted(os.listdir())
        status, (out, err) = main(arguments), capsys.readouterr()
        assert (status, out, err.count("\n"), sorted(os.listdir())) == (1, "", 1, before)
        return err

    return call


def write(name, text, encoding="utf-8"):
    data = text.encode(encoding)
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def read_rows(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_the_rows_come_back_untouched_with_their_labels(run):
    report = run("cluster", "clean.csv", "-k", "4", "-o", "out.csv")
    assert (report["columns"], report["rows"]) == (["x", "y"], 200)
    assert report["left_out"] == {
        "id": "numbers the rows",
        "name": "text",
        "zip": "codes with leading zeros",
    }
    assert [each["rows"] for each in report["clusters"]] == np.bincount(EXPECTED.labels).tolist()
    labels = ["cluster", *map(str, EXPECTED.labels)]
    assert read_rows("out.csv") == [
        [*row, label] for row, label in zip(read_rows("clean.csv"), labels, strict=True)
    ]


FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n", 5) + "\n\n",
    "title": "Survey, 2026\n\n" + CLEAN,
    "padded titles": "Survey,,,,\n,,,,\nMade by,someone,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines()),
    "lines within a cell": CLEAN.replace("Zoë 5,", '"a, ""b""\nc",'),
    "unnamed index": CLEAN.removeprefix("id"),
    "no header": BODY,
    "title as wide as the table": "a,b,c,d,e\n\n" + CLEAN,
    "long ids": "id,x,y\n" + "".join(f"{10**19 + i},{x},{y}\n" for i, (x, y) in enumerate(X)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["in.csv", "IN.CSV.gz"])
def test_a_file_as_people_save_it_gives_the_clean_result(run, form, name):
    write(name, FORMS[form])
    run("cluster", name, "-k", "4", "-o", "labels.npy")
    assert_array_equal(np.load("labels.npy"), EXPECTED.labels)


@pytest.mark.parametrize(
    ("text", "encoding", "message", "flags"),
    [
        (CLEAN, "cp1252", "not utf-8", ["--encoding", "cp1252"]),
        (CLEAN, "utf-16", "not utf-8", ["--encoding", "utf-16"]),
        ("id,name,zip,2025,2026\n" + BODY, "utf-8", "names", ["--header"]),
        ("name,a,b,c,d\n" + CLEAN, "utf-8", "rows 1 and 2", ["--skip-rows", "1"]),
        ("Survey\n" + BODY, "utf-8", "title", ["--skip-rows", "1"]),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_mends_it(run, fail, text, encoding, message, flags):
    write("in.csv", text, encoding)
    error = fail("cluster", "in.csv", "-k", "4")
    assert message in error and flags[0] in error
    assert run("cluster", "in.csv", "-k", "4", *flags)["inertia"] == pytest.approx(EXPECTED.inertia)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,a,01,,2", "column 'x': the value is missing"),
        ("7,a,01,1,n/a", "column 'y': the value is missing"),
        ("7,a,01,1", "column 'y': the value is missing"),
        ("7,a,01,1,2 kg", "column 'y': '2 kg'"),
        ("7,a,01,inf,2", "column 'x': 'inf'"),
        ("7,a,01,1,2,3", "has more cells"),
        (f",Total,,{X[:, 0].sum():.3f},{X[:, 1].sum():.3f}", "is the total"),
        (f",Total,,{X[:, 0].sum():.0f},{X[:, 1].sum():.0f}", "is the total"),
    ],
)
def test_a_bad_row_stops_the_run_or_gets_no_label(run, fail, row, message):
    write("in.csv", CLEAN + "\n" + row + "\n")
    error = fail("cluster", "in.csv", "-k", "4", "-o", "out.csv")
    assert all(part in error for part in ("in.csv, row 203", message, "--skip-bad-rows"))
    assert run("cluster", "in.csv", "-k", "4", "-o", "out.csv", "--skip-bad-rows")["bad_rows"] == 1
    assert [row[-1] for row in read_rows("out.csv")[1:]] == [*map(str, EXPECTED.labels), ""]


@pytest.mark.parametrize("after", ["", '9,"b",01,1,2\n' + BODY])
def test_a_stray_quote_does_not_swallow_rows(fail, after):
    write(
        "in.csv",
        "x,y,name\n" + "1,2,a\n" * 9 + '1,2,"a\n' + "3,4,b\n" * 9 + (after and '5,6,"c"\n'),
    )
    assert "row 11 has a quote" in fail("cluster", "in.csv", "-k", "2")


@pytest.mark.parametrize("first", ["name,10,20,30", "Ann,NA,NA,NA", "Ann,1,NA,3"])
def test_a_first_row_that_could_be_names_or_data(fail, first):
    write("in.csv", f"{first}\na,5,61,7\nb,44,3,90\nc,12,80,33\nd,70,25,8\n")
    assert "--no-header" in fail("cluster", "in.csv", "-k", "2")


def test_numpys_own_header(run):
    np.savetxt("in.txt", np.c_[X, X[:, 0] * 100], header="a b c")
    assert run("cluster", "in.txt", "-k", "4", "--columns", "a,b")["inertia"] == EXPECTED.inertia


def test_a_missing_value_in_a_lone_column_is_not_a_blank_row(run):
    write("in.csv", 'v\n1.5\n""\n\n2.5\n10\n')
    assert (
        run("cluster", "in.csv", "-k", "2", "--skip-bad-rows", "-o", "out.npy")["blank_rows"] == 1
    )
    assert_array_equal(np.load("out.npy") < 0, [False, True, False, False])


def test_a_bad_cell_a_million_rows_in(run, fail):
    rows = "".join(f"{x},{y}\n" for x, y in X)
    write("in.csv", "x,y\n" + rows * 5000 + "1,oops\n1\n" + rows)
    assert "row 1000002, column 'y': 'oops'" in fail("cluster", "in.csv", "-k", "4")
    run("cluster", "in.csv", "-k", "4", "--skip-bad-rows", "-o", "labels.npy")
    labels = np.load("labels.npy")
    assert_array_equal(np.flatnonzero(labels < 0), [10**6, 10**6 + 1])
    assert ari(LABELS, labels[-200:]) == 1


@pytest.mark.parametrize("streamed", [False, True])
def test_many_files_of_several_kinds(run, monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(_dataset, "IN_MEMORY_VALUES", 100)
    pd.DataFrame(X[:, ::-1], columns=["Y", "x"]).to_csv("second.tsv", sep="\t", index=False)
    pd.DataFrame(X, columns=["x", "y"]).to_parquet("first.parquet")
    np.save("third.npy", X)
    run("cluster", "first.parquet", "second.tsv", "third.npy", "-k", "4", "-o", "out.parquet")
    out = pd.read_parquet("out.parquet")
    assert_array_equal(out[["x", "y"]], np.tile(X, (3, 1)))
    assert ari(np.tile(LABELS, 3), out["cluster"]) == 1


def test_parquet_keeps_its_types(run, fail):
    table = pa.table(
        {
            "when": pa.array(np.arange(200), pa.timestamp("ms", "Asia/Tokyo")),
            "tags": [["a"]] * 200,
            "cluster": LABELS,
            "x": pa.array(X[:, 0], pa.float32()),
            "y": pa.array(X[:, 1], mask=np.arange(200) == 5),
        }
    )
    pq.write_table(table, "in.parquet")
    assert "row 6, column 'y': the value is missing" in fail("cluster", "in.parquet", "-k", "4")
    report = run("cluster", "in.parquet", "-k", "4", "-o", "out.parquet", "--skip-bad-rows")
    out = pq.read_table("out.parquet")
    assert (report["columns"], out["cluster_2"].null_count) == (["x", "y"], 1)
    assert out.drop_columns("cluster_2").equals(pq.read_table("in.parquet"))


def test_an_array_with_a_row_number_and_a_bad_cell(run, fail):
    np.save("in.npy", np.c_[np.arange(200), X])
    assert run("cluster", "in.npy", "-k", "4", "--model", "model")["inertia"] == EXPECTED.inertia
    np.save("in.npy", np.r_[X, [[0, np.nan]]])
    assert "in.npy, row 201, column 'column2'" in fail("cluster", "in.npy", "-k", "4")
    run("predict", "model", "in.npy", "-o", "labels.npy", "--skip-bad-rows")
    assert_array_equal(np.load("labels.npy"), [*EXPECTED.labels, -1])


def test_a_model_keeps_its_scaling_and_finds_its_columns_by_name(run, fail):
    frame = pd.DataFrame({"small": X[:, 0], "large": X[:, 1] * 1e6})
    frame.to_csv("fit.csv", index=False)
    run("cluster", "fit.csv", "-k", "4", "--standardize", "--model", "model", "-o", "fit.npy")
    frame.assign(other=1.5)[["other", "large", "small"]].rename(columns=str.upper).to_csv("new.csv")
    run("predict", "model", "new.csv", "-o", "new.npy")
    assert ari(LABELS, np.load("fit.npy")) == 1
    assert_array_equal(np.load("new.npy"), np.load("fit.npy"))
    assert_array_equal(Birch.load("model").predict(frame), np.load("fit.npy"))
    assert_allclose(run("info", "model")["feature_scale"], frame.std(ddof=0))
    assert "no column 'small'" in fail("predict", "model", "clean.csv", "-o", "new.npy")


def test_odd_names_stay_text(run):
    names, path = ['$\\bad{$ "a"', "[b], 'c'); --"], "it's [a] $x$ *.csv"
    pd.DataFrame(X, columns=names).assign(z=0.5).to_csv(path, index=False)
    asked = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    report = run(
        "cluster", path, "-k", "4", "--columns", asked, "--plot", "a $.png", "-o", "out.csv"
    )
    assert report["columns"] == read_rows("out.csv")[0][:2] == names
    assert Path("a $.png").read_bytes().startswith(b"\x89PNG")


def test_parameters_are_flags(run):
    report = run("cluster", "clean.csv", "--max-diameter", "3", "--threshold", "0.5", "--outliers",
                 "--feature-scale", "1,2", "--memory-limit", "1MB")  # fmt: skip
    expected = cluster(X, None, max_diameter=3, threshold=0.5, outliers=True, feature_scale=[1, 2])
    assert (report["n_clusters"], report["outliers"]) == (
        expected.n_clusters,
        np.sum(expected.labels < 0),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cluster clean.csv", "-k"),
        ("cluster clean.csv -k 0", "n_clusters"),
        ("cluster clean.csv -k 2 --bogus", "--bogus"),
        ("cluster absent.csv -k 2", "does not exist"),
        ("cluster clean.csv -k 2 --columns x,q", "no column 'q'"),
        ("cluster clean.csv -k 2 --columns name", "row 2, column 'name'"),
        ("cluster clean.csv -k 2 -o ./clean.csv", "also an input"),
        ("cluster clean.csv -k 2 --model clean.csv", "also an input"),
        ("cluster clean.csv -k 2 -o a.csv --model a.csv", "another output"),
        ("cluster clean.csv -k 2 -o a.xlsx", "must end in"),
        ("cluster clean.csv -k 2 -o absent/a.csv", "does not exist"),
        ("info clean.csv", "not a birch_fast model"),
        ("info absent", "No such file"),
    ],
)
def test_an_error_is_one_line(fail, arguments, message):
    assert message in fail(*arguments.split())
    assert Path("clean.csv").read_text("utf-8") == CLEAN


@pytest.mark.parametrize("name", ["in.npy", "in.parquet", "in.csv.gz", "in.csv"])
@pytest.mark.parametrize("content", [b"", b"only,words\nin,here\n"])
def test_a_file_that_is_not_what_its_name_says(fail, name, content):
    Path(name).write_bytes(content)
    assert name in fail("cluster", name, "-k", "2")


def test_the_demo_prints_a_table_without_scikit_learn():
    code = "import sys; from birch_fast.cli import main; main(['demo']); print('sklearn' in sys.modules)"
    printed = run_python(code)
    assert "Clusters     8 from" in printed and printed.endswith("False")


@needs_linux
def test_a_terminal_gets_progress_and_ctrl_c_leaves_the_old_output():
    import pty
    import termios

    np.save("in.npy", np.random.default_rng(0).normal(size=(10**6, 8)))
    write("out.npy", "old")
    terminal, attached = pty.openpty()
    termios.tcsetwinsize(attached, (24, 100))
    command = [
        "-m",
        "birch_fast",
        "cluster",
        "in.npy",
        "-k",
        "5",
        "--threshold",
        "0.3",
        "-o",
        "out.npy",
    ]
    with subprocess.Popen([sys.executable, *command], stderr=attached) as process:
        os.close(attached)
        shown = b""
        while b"building the tree" not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
    os.close(terminal)
    assert (process.returncode, Path("out.npy").read_text()) == (130, "old")


@pytest.mark.parametrize("name", ["in.npy", "in.csv", "in.parquet"])
@pytest.mark.parametrize("change", ["shrinks", "is rewritten"])
def test_an_input_that_changes_between_the_scans(fail, monkeypatch, name, change):
    def save(rows):
        frame = pd.DataFrame(rows, columns=["x", "y"])
        ways = {"in.npy": lambda path: np.save(path, rows), "in.csv": frame.to_csv}
        ways.get(name, frame.to_parquet)(name)

    def fit_and_change(*arguments):
        model = fit(*arguments)
        os.truncate(name, 200) if change == "shrinks" else save(rows[::-1])
        return model

    rows, fit = blobs(20000)[0], _commands.fit
    save(rows)
    monkeypatch.setattr(_commands, "fit", fit_and_change)
    assert f"{name} changed while" in fail("cluster", name, "-k", "4", "-o", "out.npy")


def test_arrow_is_given_nothing_that_needs_python_to_free(run, monkeypatch):
    def read_csv(source, read_options, parse_options, convert_options):
        seen.append((type(source), parse_options.invalid_row_handler, read_options.encoding))
        return original(source, read_options, parse_options, convert_options)

    seen, original = [], pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", read_csv)
    write("in.csv", CLEAN + "1,short\n", "cp1252")
    run("cluster", "in.csv", "-k", "4", "--skip-bad-rows", "--encoding", "cp1252")
    assert set(seen) == {(pa.BufferReader, None, "utf8")}


def test_outliers_is_a_flag_or_takes_a_share(run):
    assert run("cluster", "clean.csv", "-k", "4", "--outliers", "0.05")["outliers"] == 10
    flagged = run("cluster", "--outliers", "clean.csv", "-k", "4")["outliers"]
    assert flagged == np.sum(cluster(X, 4, outliers=True).labels < 0)
