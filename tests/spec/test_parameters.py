from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdense import ParameterError
from pgdense.postgres.catalog import Column
from pgdense.postgres.connect import open_session
from pgdense.postgres.times import time_span
from pgdense.registry import OPERATIONS
from pgdense.spec.units import parse_distance, parse_size


@pytest.mark.parametrize(
    ("written", "metres"),
    [
        ("150m", 150),
        (" 150  Metres ", 150),
        ("150\N{NO-BREAK SPACE}meters", 150),
        ("1.005KM", 1005),
        (".5 kilometers", 500),
        ("1e2 m", 100),
        ("500 feet", 152.4),
        ("10 inches", 0.254),
        ("2 miles", 3218.688),
        ("1 nmi", 1852),
        ("2 nautical miles", 3704),
        ("100 yards", 91.44),
    ],
)
def test_distances_as_people_write_them(written, metres):
    assert parse_distance("eps", written).in_unit_of(1.0) == metres


@pytest.mark.parametrize(
    "written",
    ["", "m", "1,500 m", "1 500 m", "5 ms", "5 nm", "-1", "nan", float("inf"), True, "1e999"],
)
def test_unclear_distances_are_refused(written):
    with pytest.raises(ParameterError, match="eps"):
        parse_distance("eps", written)


@given(
    st.from_regex(r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(e-?[0-9]{1,2})?", fullmatch=True),
    st.sampled_from(["", " "]),
    st.sampled_from(["", "m", "km", "kms", "ft", "deg", "degs", "°", "us-ft", "mile", "miles"]),
)
def test_a_recorded_distance_reads_back(number, gap, unit):
    distance = parse_distance("eps", number + gap + unit)
    assert (distance.amount, distance.unit is None) == (Decimal(number), unit == "")
    assert parse_distance("eps", str(distance)) == distance


@given(st.from_regex(r"[-+]?\d*\.?\d*(e-?\d+)? ?(m|km|ft|deg|°|us-ft|mile)?s?", fullmatch=True))
def test_a_doubtful_distance_is_refused_by_name_or_reads_back(written):
    try:
        distance = parse_distance("eps", written)
    except ParameterError as error:
        assert "eps" in error.message  # noqa: PT017
    else:
        assert parse_distance("eps", str(distance)) == distance


@given(st.text() | st.floats() | st.integers() | st.lists(st.text(), max_size=2))
def test_any_value_gives_a_result_or_our_own_error(value):
    for operation in OPERATIONS.values():
        for argument in operation.arguments:
            try:
                assert argument.parameter.check(argument.name, value) is not None
            except ParameterError as error:
                assert argument.name in error.message  # noqa: PT017


@pytest.mark.every_server
@given(st.text() | st.from_regex(r"[-+]?[\d.,e ]{0,9}(m|km|deg|days?|h|MB|inf)?", fullmatch=True))
def test_text_that_postgresql_parses_gives_a_value_or_our_own_error(db, text):
    arguments = OPERATIONS["st_dbscan"].arguments
    time = Column("at", "date", "date", -1, None, True, None, None)
    with open_session(db.connection) as session:
        for name, parse in (
            ("memory", lambda s, t: parse_size("memory", t)),
            ("time_eps", lambda s, t: time_span(s, time, t)),
        ):
            [parameter] = [each.parameter for each in arguments if each.name == name]
            try:
                assert parse(session, parameter.check(name, text)) >= 0
            except ParameterError as error:
                assert name in error.message  # noqa: PT017


@pytest.mark.parametrize(
    "text", ["1kB", "512 MB", " 1.5gb ", "1e4", "2048 bytes", "+3 TB", ".5 MB"]
)
def test_a_size_means_what_it_does_in_postgresql(db, text):
    assert parse_size("memory", text) == db.value("SELECT pg_size_bytes(%s)", [text])
    assert parse_size("memory", "2 GiB") == parse_size("memory", "2g") == 2**31
