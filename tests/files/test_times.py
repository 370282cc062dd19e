from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.times import to_millis

BERLIN = ZoneInfo("Europe/Berlin")


def read(cells, *arguments, **options):
    return to_millis(pl.Series("when", cells), *arguments, **options).to_list()


def ms(text):
    return round(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-21 20:05",
        " 2026-03-21T20:05:00Z ",
        "2026-03-21T20:05:00.0000000Z",
        "2026-03-22T04:05:00+08:00",
        "2026-03-21 15:05:00 -0500",
        "2026-03-21 21:05:00 CET",
        "2026/3/21 20:05",
        "21.03.2026 20:05:00,000",
        "3/21/2026 8:05 PM",
        "21-Mar-26 20:05:00",
        "Sat, 21 March 2026 20:05",
        "Mar 21st, 2026 8:05 p.m.",
        "2026年3月21日 20时05分",
        "2026/3/21 下午8:05",
        "20260321T200500",
        "20260321200500",
        202603212005,
        1774123500,
        "1774123500.0",
        1774123500000,
        1774123500000000.0,
        1774123500000000000,
        46102.83681,
        datetime(2026, 3, 21, 20, 5),
        datetime(2026, 3, 21, 21, 5, tzinfo=BERLIN),
    ],
)
def test_one_moment_in_many_spellings(cell):
    assert read([cell]) == [ms("2026-03-21 20:05")]


def test_midnight_and_noon():
    cells = ["3/21/2026 12:00 AM", "3/21/2026 12:00 PM", "3/21/2026 24:00"]
    assert read(cells) == [ms("2026-03-21"), ms("2026-03-21 12:00"), ms("2026-03-22")]


@pytest.mark.parametrize(
    "bad", ["soon", None, "2026-02-30 10:00", "2026-03-01 25:00", "0001-01-01T00:00:00Z"]
)
def test_a_bad_cell_spoils_only_itself(bad):
    good = "2026-03-01 08:00:00"
    assert read([good, bad, good]) == [ms(good), None, ms(good)]


def test_a_day_above_twelve_settles_the_order_even_in_shuffled_rows():
    assert read(["02/01/2026", "13/01/2026", "01/01/2026"])[0] == ms("2026-01-02")


@pytest.mark.parametrize("step", [1, -1])
def test_the_order_of_rows_settles_the_order_of_day_and_month(step):
    cells = ["11/01/2026", "12/01/2026", "01/02/2026"][::step]
    assert read(cells)[1] == ms("2026-01-12")


def test_order_is_judged_within_each_asset():
    cells = ["11/01/2026", "12/01/2026", "01/02/2026"] * 2
    assert read(cells, groups=pl.Series(list("aaabbb")))[0] == ms("2026-01-11")


@pytest.mark.parametrize(
    ("cells", "first"),
    [(["01-07-21", "20-07-21"], "2021-07-01"), (["21-07-01", "21-07-20"], "2021-07-01")],
)
def test_rows_are_not_taken_to_be_years_apart(cells, first):
    assert read(cells)[0] == ms(first)


def test_two_readings_ask_for_the_format_and_then_follow_it():
    cells = ["01/02/2026 08:00", "02/02/2026 08:00"]
    with pytest.raises(InputError, match=r"'01/02/2026 08:00' could be .* time_format"):
        read(cells)
    assert read(cells, "%m/%d/%Y %H:%M")[0] == ms("2026-01-02 08:00")


def test_small_numbers_need_a_unit():
    with pytest.raises(InputError, match="time_format"):
        read([0, 1, 2])
    assert read([0.0, 1.5], "s", "Asia/Shanghai") == [0, 1500]


def test_python_patterns_with_a_fraction_or_without_minutes():
    assert read(["2026-03-01 08"], "%Y-%m-%d %H") == [ms("2026-03-01 08:00")]
    assert read(["01/03/26 08:00:00.250"], "%d/%m/%y %H:%M:%S.%f") == [ms("2026-03-01 08:00:00.25")]


@pytest.mark.parametrize("minutes", [10, 30, 60])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("start", ["2025-10-25 22:00", "2026-03-28 22:00"])
def test_local_time_across_a_clock_change(minutes, step, start):
    first = datetime.fromisoformat(start).replace(tzinfo=UTC)
    moments = [first + timedelta(minutes=minutes * n) for n in range(40)][::step]
    cells = [f"{moment.astimezone(BERLIN):%Y-%m-%d %H:%M}" for moment in moments for _ in "ab"]
    expected = [moment.timestamp() * 1000 for moment in moments for _ in "ab"]
    assert read(cells, None, "Europe/Berlin", pl.Series(["a", "b"] * 40)) == expected


def test_a_skipped_hour_and_a_shuffled_repeated_hour_are_not_guessed():
    assert read(["2026-03-29 02:30"], None, "Europe/Berlin") == [None]
    cells = [f"2025-10-26 02:{minute}" for minute in (30, 10, 40, 20, 50, 15, 55)]
    assert read(cells, None, "Europe/Berlin") == [None] * 7


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.datetimes(datetime(1995, 1, 1), datetime(2060, 1, 1)),
    st.integers(1, 5000),
    st.sampled_from(
        ["%d/%m/%y %H:%M", "%m/%d/%Y %I:%M %p", "%y-%m-%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%Y %T"]
    ),
)
def test_an_ordered_column_is_read_rightly_or_not_at_all(start, minutes, pattern):
    start = start.replace(second=0, microsecond=0)
    moments = [start + timedelta(minutes=minutes * n) for n in range(30)]
    cells = [moment.strftime(pattern) for moment in moments]
    expected = [ms(str(moment)) for moment in moments]
    try:
        found = read(cells)
    except InputError:
        found = read(cells, pattern)
    assert found == expected
