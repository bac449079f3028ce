"""How `rondel run` reads tables, and forecasts from their windows."""

import numpy as np
import pytest

import rondel
from command_runs import identity

TABLE = np.array([[0.5, -1.25], [2, 3e-3], [-0.75, 1234.5]])
CLEAN = "0.5,-1.25\n2,3e-3\n-0.75,1234.5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
# Its columns could be rows of the batch, so nothing but the reader keeps a time out.
BATCHED = identity("float[steps, batch, 1]")
DATES = [
    "2025-12-30|2025-12-31|2026-01-01",
    "2026-01-01 09:00:00|2026-01-01 10:00:00|2026-01-01 11:00:00",
    "2026-01-01T09:00+01:00|2026-01-01T10:00+01:00|2026-01-01T11:00+01:00",
    "2026/01/31|2026/02/01|2026/02/02",
    "31/01/2026|01/02/2026|02/02/2026",
    "1/31/26|2/1/26|2/2/26",
    "1/1/2026 11:00 AM|1/1/2026 12:00 PM|1/1/2026 1:00 PM",
    "31.01.2026|01.02.2026|02.02.2026",
    "31 Jan 2026|1 Feb 2026|2 Feb 2026",
    "31-Jan-26|01-Feb-26|02-Feb-26",
    '"Jan 31, 2026"|"Feb 1, 2026"|"Feb 2, 2026"',
    "Dec 2025|Jan 2026|Feb 2026",
    "2025-12|2026-01|2026-02",
    "2025Q4|2026Q1|2026Q2",
    "2026年1月31日|2026年2月1日|2026年2月2日",
    "09:00|09:30|10:00",
]


def series(header, times, separator=","):
    rows = [f"{time}{separator}{value}" for time, value in zip(times, (5, 2, 7), strict=True)]
    return {"a.csv": "\n".join([header, *rows])}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", ";"),
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace(";", "  "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "left,right\n" + CLEAN,
        "ch 1,ch 2\n" + CLEAN,
        'Run 3; "fast", 16 kHz\n"two\nlines",\n\nleft,right\n' + CLEAN,
        ",\n\n" + CLEAN.replace("\n", "\n\n  \n") + ",\n,\n",
        CLEAN.replace("\n", "\r\r\n"),
        "PM2.5,PM 1.0\n" + CLEAN,
        "left,right\n-,kW\n" + CLEAN,
        "\ufeffsep=;\r\nMessung 1, Kanal 2;\r\n;\r\nlinks;rechts\r\n"
        + EUROPEAN.replace("\n", ";\r\n"),
        "# from numpy\n" + CLEAN + "# the end, 2 columns\n",
        '"0,5","-1,25"\n"2","3e-3"\n"-0,75","1234,5"\n',
        ",left,right\n0,0.5,-1.25\n1,2,3e-3\n2,-0.75,1234.5\n",
        ",+.5,\u22121.25\n,2.,3E-03\n,-0.75,1234.5\u00a0\n",
    ],
)
def test_a_table_gives_the_same_numbers_however_it_was_saved(run, text):
    got = run(identity("double[?, 2]"), "--input x=a.CSV", {"a.CSV": text})
    np.testing.assert_array_equal(got["y"], TABLE)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("0,5\n1,05\n", "", [[0.5], [1.05]]),
        ("0,5\n1,25\n2\n", "--decimal ,", [[0.5], [1.25], [2]]),
        ("0,5\n1,25\n", "--decimal .", [[0, 5], [1, 25]]),
        ("a,b\n0,5\n1,25\n", "", [[0, 5], [1, 25]]),
        ("2024\n0.5,1\n", "--skip-lines 1", [[0.5, 1]]),
        ("0,1\n0.5,1\n", "--skip-lines 0", [[0, 1], [0.5, 1]]),
        ("1,234;2,500\n", "", [[1.234, 2.5]]),
    ],
)
def test_a_doubt_is_settled_by_the_file_or_a_flag(run, text, flags, expected):
    got = run(identity("double[]"), f"--input x=a.csv {flags}", {"a.csv": text})
    assert got["y"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected rows of numbers, got none"),
        ("a,b\n", 'line 1, column 1: expected a number, got "a"'),
        ("0,5\n1,25\n", "line 1: 0,5 could be two numbers or one with a decimal comma"),
        ('"1,234",2\n', "line 1: the comma could be a decimal mark or part thousands"),
        ("1.234,5;2\n", 'expected a number, got "1.234,5"'),
        ("1.5;2\n1,5;2\n", "line 2, column 1: expected a decimal point, as on line 1"),
        ("0,1\n0.5,1\n", "line 1 could be values or the numbers of the columns"),
        ("1.5,x\n1.5,2\n", 'line 1, column 2: expected a number, got "x"'),
        ("level\n#DIV/0!\n1.5\n", 'line 2, column 1: expected a number, got "#DIV/0!"'),
        ("level\nabout 0.5\n1.5\n", 'line 2, column 1: expected a number, got "about 0.5"'),
        ('level\n0.5\n""\n1.5\n', "line 3, column 1: expected a number"),
        ("NA\n1.5\n", 'line 1, column 1: expected a number, got "NA"'),
        ("1.5,2\n\nTotal,2\n", 'line 3, column 1: expected a number, got "Total"'),
        ("1.5,2,3\n1.5,,3\n", "line 2 has no value in column 2, but line 1 has"),
        ("1.5,2\n1.5,2,3\n", "line 1 has no value in column 3, but line 2 has"),
        ('"title\n1.5,2\n', "line 1: a quote is never closed"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("a,b\n1,10\n,\n3,30\n", "line 3 has no values, so a step may be missing"),
        ("a;b\n;\n1;10\n", "line 2 has no values"),
        ("1.5\t2\n\t\n1.5\t2\n", "line 2 has no values"),
        ('1.5,2\n"",""\n1.5,2\n', "line 2 has no values"),
        ("a\r\n1\r\n \r\n3\r\n", "line 3 has no values"),
        ("0,5\n\n1,05\n", "line 2 has no values"),
        ("0,1,2\n5,6,7\n8,9,3\n", "line 1 could be values or the numbers of the columns"),
        ("A title\n0;1;2\n5;6;7\n", "line 2 could be values or the numbers of the columns"),
        ("0\n0.5\n1.0\n", "line 1 could be values or the numbers of the columns"),
        ("1.O,2,3\n5,6,7\n", 'line 1, column 1: expected a number, got "1.O"'),
        ("level\n\uff11\uff12\n5\n", "line 2, column 1: expected a number"),
        ("1O\n5\n", 'line 1, column 1: expected a number, got "1O"'),
        ("a,b\nNA,\n1.5,2\n", 'line 2, column 1: expected a number, got "NA"'),
        ("a,b\n1.5,2\nnan,2\n", 'line 3, column 1: expected a number, got "nan"'),
        ("id,v\n1,05\n2,5\n", "could be two numbers or one with a decimal comma"),
        ("a,note\n1,x\n2,y\n", "name the others with --columns"),
        ("date,v\n2026-01-01,\n2026-01-02,3\n", "line 2 has no value in column 2"),
        ("date,v\n2026-01-01,oops\n2026-01-02,3\n", "line 2, column 2: expected a number"),
        ("date,v\n2026-01-01,3\nSum,3\n", "line 3, column 1: expected a time or an index"),
        ("month,v\nJan,3\nTotal,3\n", "line 3, column 1: expected a time or an index"),
        ("time,v\n0.5,3\n,3\n", "line 3 has no value in column 1"),
    ],
)
def test_a_bad_or_doubtful_table_is_named_with_its_fault(run, text, message):
    assert message in run(identity("double[]"), "--input x=a.csv", {"a.csv": text})


@pytest.mark.parametrize(
    ("declared", "flags", "expected"),
    [
        ("float[T, batch, 2]", "", TABLE[:, None]),
        ("float[batch, 2, T]", "", TABLE.T[None]),
        ("float[1, 3, 2]", "", TABLE[None]),
        ("float[?, ?, 2]", "--time-axis 1", TABLE[None]),
        ("float[?, ?, 2]", "", "time could be axis 0 or 1: give --time-axis"),
        ("float[T, 3]", "", "got 3 rows of 2 columns or channels"),
        ("int64[T, 2]", "", "got 0.5 in row 1"),
    ],
)
def test_a_signal_takes_the_declared_shape(run, declared, flags, expected):
    got = run(identity(declared), f"--input x=a.csv {flags}", {"a.csv": CLEAN})
    if isinstance(expected, str):
        assert expected in got
    else:
        np.testing.assert_array_equal(got["y"], expected.astype(np.float32), strict=True)


@pytest.mark.parametrize("dates", DATES)
def test_dates_are_carried_to_the_output_and_must_not_run_backwards(run, dates):
    times = dates.split("|")
    run(BATCHED, "--input x=a.csv --output o.csv", series("when,v", times))
    assert run.lines("o.csv") == series("when,y", times)["a.csv"].splitlines()
    assert 'took 3 rows of column "v", and left out column "when"' in run.said
    assert "time runs backwards" in run(BATCHED, "--input x=a.csv", series("", times[::-1], ";"))


@pytest.mark.parametrize(
    ("header", "times", "flags"),
    [
        ("time,v", "0.0 0.1 0.25", ""),
        ("Time (s),v", "0 0 1", ""),
        ("t,v", "0.5 1.5 4", ""),
        ("unix_time,v", "1700000000 1700000060 1700000121", ""),
        ("DATE,v", "20260101 20260102 20260105", ""),
        ("Year,v", "1999 2000 2001", ""),
        ("month,v", "Jan Feb Mar", ""),
        (",v", "3 8 4", ""),
        (",v", "a b c", ""),
        (",0", "0 1 2", ""),
        ("Unnamed: 0,v", "0 1 2", ""),
        ("date,0", "2026-01-01 2026-01-02 2026-01-03", ""),
        ("# time,v", "0.0 0.1 0.25", ""),
        ("time,v\ns,kW", "0.0 0.1 0.25", ""),
        ("when,what\ntime,v", "0.0 0.1 0.25", ""),
        ("time,v\n0,junk", "0.0 0.1 0.25", "--skip-lines 2"),
        ("Zeit,Wert", "0.0 0.1 0.2", "--columns wert"),
        ("", "0.0 0.1 0.2", "--columns 2"),
    ],
)
def test_a_time_or_an_index_is_no_feature(run, header, times, flags):
    got = run(BATCHED, f"--input x=a.csv {flags}", series(header, times.split()))
    assert got["y"].tolist() == [[[5]], [[2]], [[7]]]


def test_several_time_columns_and_the_index_of_r_are_left_out(run):
    text = "No,year,month,a,b\n1,2025,12,5,6\n2,2026,1,2,3\n"
    run(identity("float[T, 2]"), "--input x=a.csv --output o.csv", {"a.csv": text})
    assert run.lines("o.csv") == text.replace("a,b", "y[0],y[1]").splitlines()
    files = {"a.csv": '"a" "b"\n"1" 5 6\n"2" 2 3\n'}
    assert run(BATCHED, "--input x=a.csv", files)["y"][..., 0].tolist() == [[5, 6], [2, 3]]
    assert run(BATCHED, "--input x=a.csv --columns b", files)["y"].ravel().tolist() == [6, 3]


@pytest.mark.parametrize("name", ["T", "index", "response_time", "steps"])
def test_values_that_are_named_like_a_time_stay(run, name):
    got = run(identity("float[T, 2]"), "--input x=a.csv", series(f"{name},v", [2.5, 1.5, 3.5]))
    assert got["y"].tolist() == [[2.5, 5], [1.5, 2], [3.5, 7]]


@pytest.mark.parametrize("header", ["Zeit,Wert", ""])
def test_an_unknown_column_that_rises_evenly_is_a_doubt_unless_the_model_needs_it(run, header):
    files = series(header, [0.0, 0.1, 0.2])
    assert "could be a time or values" in run(BATCHED, "--input x=a.csv", files)
    assert run(identity("float[T, 2]"), "--input x=a.csv", files)["y"].shape == (3, 2)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("temp,load", [[1, 10], [2, 20]]),
        ("TEMP --columns time", [[1, 0], [2, 60]]),
        ('x="a,b",5', [[7, 1], [8, 2]]),
        ("wind", 'expected one of "time", "load", "note", "a,b", "temp", "temp2", got "wind"'),
        ("note", "line 3, column 3: expected a number"),
        ("temp2", "line 3 has no value in column 6"),
        ("load,", "expected names with commas between them"),
    ],
)
def test_columns_are_picked_by_name(run, columns, expected):
    text = 'Site 4\ntime,load,note,"a,b",temp,temp2\n0,10,so so,7,1,\n60,20,,8,2,3\n'
    got = run(identity("float[]"), f"--input x=a.csv --columns {columns}", {"a.csv": text})
    assert expected in got if isinstance(expected, str) else got["y"].tolist() == expected


def test_notes_are_left_out_only_if_the_model_has_all_it_needs(run):
    files = {"a.csv": "a,note,b\n0.5,checked,1\n2,,3\n"}
    assert run(identity("float[T, 2]"), "--input x=a.csv", files)["y"].tolist() == [
        [0.5, 1],
        [2, 3],
    ]
    assert 'left out column "note"' in run.said
    assert 'expected a number, got "checked"' in run(identity("float[T, 3]"), "--input x=a.csv")


def test_picking_refuses_columns_that_may_be_others(run):
    def pick(text):
        return run(identity("float[]"), "--input x=a.csv --columns b", {"a.csv": text})

    assert "line 3 has 4 cells" in pick("note,b,c\nx,1,2\ny,3,4,5\n")
    assert "columns 1 and 2 are both called" in pick("b,b\n1.5,2\n")
    assert "expected an input that is a table" in run(BATCHED, "--input x=1 --columns b")


def test_a_time_that_is_a_formula_stays_text(run):
    run(BATCHED, "--input x=a.csv --output o.csv", series(",v", ["=A1", "@b", "-3"]))
    assert run.lines("o.csv") == ["index,y", "'=A1,5", "'@b,2", "-3,7"]


def forecaster(declared):
    """It forecasts the sum of each column."""
    return f"""g (float{declared} x) => (float[?, 2] y) <int64[1] axes = {{1}}> {{
        y = ReduceSum<keepdims = 0>(x, axes)
    }}"""


DAYS = {"a.csv": "date,a,b\n" + "".join(f"2026-01-0{d},{d * d},{-d}\n" for d in range(1, 7))}


@pytest.mark.parametrize("declared", ["[batch, 3, 2]", "[unk, 3, 2]", "[1, 3, 2]", "[batch, T, 2]"])
@pytest.mark.parametrize("stream", ["", "--stream"])
def test_each_window_gets_a_forecast_with_the_time_of_its_last_row(run, declared, stream):
    run(forecaster(declared), f"--input x=a.csv --frame 3 --hop 1 {stream} --output o.csv", DAYS)
    assert run.lines("o.csv") == [
        "date,y[0],y[1]",
        "2026-01-03,14,-6",
        "2026-01-04,29,-9",
        "2026-01-05,50,-12",
        "2026-01-06,77,-15",
    ]


def test_no_window_is_filled_with_zeros(run):
    model = forecaster("[batch, 3, 2]")
    assert run(model, "--input x=a.csv --hop 2", DAYS)["y"].tolist() == [[[14, -6]], [[50, -12]]]
    assert "the last whole window ends at row 5 of 6" in run.said
    assert "give --frame 3" in run(model, "--input x=a.csv")
    long = forecaster("[batch, 7, 2]")
    assert "has 6 rows, but a window needs 7" in run(long, "--input x=a.csv --hop 1")


def test_a_table_of_one_window_gets_one_forecast(run):
    run(forecaster("[unk, 6, 2]"), "--input x=a.csv --output o.csv", DAYS)
    assert run.lines("o.csv") == ["date,y[0],y[1]", "2026-01-06,91,-21"]


def test_a_public_forecaster_gives_what_a_call_on_each_window_gives(run, shared_models, tmp_path):
    model = shared_models / "turbofan_rul" / "model.onnx"
    rows = np.random.default_rng(0).random((34, 17), np.float32)
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",")
    np.save(tmp_path / "a.npy", rows)
    windows = np.stack([rows[first : first + 30] for first in range(5)])
    expected = rondel.Session(model).run(None, {"input_layer": windows})[0]
    for flags in ("a.csv --frame 30 --hop 1", "a.csv --stream --hop 1", "a.npy --hop 1"):
        got = run(model, f"--input input_layer={flags}")["output_0"]
        np.testing.assert_allclose(got[:, 0], expected, rtol=1e-5)
    assert "give --frame 30 --hop 1" in run(model, "--input input_layer=a.csv --stream")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,date,v\n1,2026-01-03,3\n2,2026-01-02,2\n3,2026-01-01,1\n", "runs backwards"),
        ("day,month,year,v\n2,1,2026,3\n1,1,2026,2\n31,12,2025,1\n", "runs backwards"),
        ("date,v\n2026-01-02,2\n2026-01-01,1\n2026-01-04,4\n2026-01-03,3\n", "on line 3: sort"),
        ("100,1.5\n160,2.5\n220,3.5\n900,4.5\n", "could be a time or values"),
        ("2020,2021\n1.5,2.5\n4.5,0.5\n", "line 1 could be values"),
    ],
)
def test_rows_out_of_order_and_hidden_labels_are_doubts(run, text, cause):
    assert cause in run(BATCHED, "--input x=a.csv", {"a.csv": text})


@pytest.mark.parametrize(
    "text",
    [
        "id,date,v\n9,2026-01-01,1\n8,2026-01-02,2\n7,2026-01-03,3\n",
        "time,v\n2026-10-25 02:30,1\n2026-10-25 02:00,2\n2026-10-25 02:30,3\n",
    ],
)
def test_falling_ids_and_a_clock_that_is_put_back_are_in_order(run, text):
    assert run(BATCHED, "--input x=a.csv", {"a.csv": text})["y"].ravel().tolist() == [1, 2, 3]
