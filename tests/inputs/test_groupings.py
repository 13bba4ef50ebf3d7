"""Bands and periods in `--by`."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import write
from reference import sample

from rocpr_cli.inputs.cells import dates
from rocpr_cli.inputs.files import text

TIMES = pd.Series(pd.date_range("2026-12-01 23:30", periods=900, freq="100min"))
FRAME = sample(0, 900)
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}


def counts(ran):
    return [tuple(row) for row in ran.rows[1:]]


def expected(unit):
    sizes = TIMES.dt.strftime(PERIODS[unit]).value_counts().sort_index()
    return [(f"t={name}", size) for name, size in sizes.items()]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f-08:00",
        "%d.%m.%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%y",
        "%Y/%m/%d",
        "%Y%m%d",
        "%Y%m%d.0",
        "%Y%m%d%H%M%S",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%a %b %d %H:%M:%S UTC %Y",
        "%Y年%m月%d日",
    ],
)
@pytest.mark.parametrize("unit", ["day", "week"])
def test_dates_in_any_usual_spelling(rocpr, spelling, unit):
    path = write(FRAME.assign(t=[time.strftime(spelling) for time in TIMES]))
    assert counts(rocpr(path, f"--by t:{unit} --print group,rows")) == expected(unit)


@pytest.mark.parametrize("unit", PERIODS)
def test_typed_times_are_taken_as_written(rocpr, unit):
    FRAME.assign(t=TIMES.dt.tz_localize("Asia/Tokyo")).to_parquet("zoned.parquet")
    FRAME.assign(t=TIMES.dt.date).to_parquet("days.parquet")
    write(FRAME.assign(t=(TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)), "serial.csv")
    book = openpyxl.Workbook()
    for row in [("label", "score", "t"), *FRAME.assign(t=TIMES).itertuples(index=False)]:
        book.active.append(row)
    book.save("book.xlsx")
    for path in ("zoned.parquet", "days.parquet", "serial.csv", "book.xlsx"):
        assert counts(rocpr(path, f"--by t:{unit} --print group,rows")) == expected(unit), path


@pytest.mark.parametrize("per_second", [1, 1.0, 1000, 10**9])
def test_unix_times_are_days_in_utc(rocpr, per_second):
    seconds = (TIMES - pd.Timestamp("1970-01-01")) // pd.Timedelta(seconds=1)
    frame = FRAME.assign(t=seconds * per_second)
    frame.to_parquet("typed.parquet")
    for path in (write(frame), "typed.parquet"):
        assert counts(rocpr(path, "--by t:day --print group,rows")) == expected("day")


def test_a_short_year_that_may_come_first_is_refused(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 5000)
    days = ["26-01-13"] * 899 + ["26-01-14"]
    assert rocpr(write(FRAME.assign(t=days)), "--by t:year").refused("year first or last")


def test_thousands_beside_decimal_commas_are_not_taken_for_decimals(rocpr):
    path = write("label;score;pay\n1;0,9;76.000\n0;0,2;45.000\n0;0,1;21.000\n")
    assert rocpr(path, "--by pay:30000").refused("76.000", "--decimal")
    assert rocpr(path, "--by pay:30000 --decimal , --print rows").rows == [[3], [1], [2]]


def test_the_order_of_day_and_month_may_show_only_far_down(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 5000)
    days = ["03/04/2026"] * 898 + ["NA", "13/04/2026"]
    ran = rocpr(write(FRAME.assign(t=days)), "--by t:quarter --print group,rows")
    assert counts(ran) == [("t=2026-Q2", 899), ("t=", 1)]
    assert rocpr(write(FRAME.assign(t=days)[:-1]), "--by t:month").refused("03/04/2026", "line 2")
    days[5] = "04/13/2026"
    assert rocpr(write(FRAME.assign(t=days)), "--by t:month").refused("line 901", "month first")


@pytest.mark.parametrize(
    "cell", ["soon", "12", "176722560", "202613", "3.5", "March 5", "2026-13-01"]
)
def test_what_is_no_date_is_refused_with_its_line(rocpr, cell):
    path = write(f"label,score,t\n1,.9,2026-01-05\n0,.2,2026-01-05\n0,.1,{cell}\n")
    assert rocpr(path, "--by t:month").refused("line 4", cell)
    assert rocpr(path, "--by t:month --where score>0.15 --print rows").rows == [[2], [2]]


def test_each_of_many_days_is_parsed_once(rocpr, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 1 << 16)
    days = pd.date_range("1950-01-01", periods=20_000).strftime("%Y-%m-%d").tolist()
    path = write(sample(0, 40_000).assign(t=days * 2))
    dates.parse_day.cache_clear()
    assert counts(rocpr(path, "--by t:year -j 1 --print group,rows"))[0] == ("t=1950", 730)
    assert dates.parse_day.cache_info().misses == len(days)


def test_times_written_as_digits_are_parsed_once_a_day(rocpr):
    path = write(FRAME.assign(t=TIMES.dt.strftime("%Y%m%d%H%M%S")))
    dates.parse_day.cache_clear()
    assert counts(rocpr(path, "--by t:day --print group,rows")) == expected("day")
    assert dates.parse_day.cache_info().misses == len(expected("day"))


def test_a_month_gives_no_week(rocpr):
    path = write("label,score,t\n1,.9,2026-01\n0,.2,2026-03\n")
    assert counts(rocpr(path, "--by t:quarter --print group,rows")) == [("t=2026-Q1", 2)]
    assert rocpr(path, "--by t:week").refused("does not give the week")


def test_bands_keep_their_order_and_an_edge_goes_above(rocpr):
    frame = FRAME.assign(x=np.resize([100, 0.7, -5, -20, np.nan, 9.5], 900))
    frame.astype({"x": "float32"}).to_parquet("single.parquet")
    names = ["x=..-5", "x=-5..0.7", "x=0.7..10", "x=10..", "x="]
    for path in (write(frame), Path("single.parquet")):
        ran = rocpr(path, "--by x:-5,0.7,10 --print group,rows")
        assert counts(ran) == list(zip(names, [150, 150, 300, 150, 150], strict=True))
    lines = rocpr(write(frame), "--by x:-5,0.7,10").out.splitlines()
    assert [line.split()[0] for line in lines if line.startswith("x=")] == names


def test_bands_of_the_score_or_of_the_truth_files_column(rocpr):
    sizes = [[900], [sum(FRAME.score < 0.5)], [sum(FRAME.score >= 0.5)]]
    assert rocpr(write(FRAME), "--by score:0.5 --print rows").rows == sizes
    write(FRAME.rename(columns={"score": "age"}).rename_axis("id").reset_index(), "truth.csv")
    path = write(FRAME[["score"]].rename_axis("id").reset_index())
    assert rocpr(path, "--truth truth.csv --id id --by age:0.5 --print rows").rows == sizes


def test_a_bad_grouping_is_refused_unless_it_is_a_columns_name(rocpr):
    path = write(FRAME.assign(**{"age": "old", "a:b": 1}))
    assert rocpr(path, "--by a:b --print group").out.split() == ["all", "a:b=1"]
    assert rocpr(path, "--by age:50,30").refused("rise")
    assert rocpr(path, "--by age:weeks").refused("'week'")
    assert rocpr(path, "--by age:30").refused("line 2", "'old'")


def test_a_near_unique_column_is_pointed_to_bands_and_periods(rocpr):
    assert "time:week" in rocpr(write(FRAME.assign(t=TIMES)), "--by t --print auc").err
