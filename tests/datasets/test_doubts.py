from decimal import Decimal
from pathlib import Path

import pyarrow
import pytest

from ipw.errors import UsageError
from tests.support.questions import facts, load, pairs, parquet


def saved(content, name="q.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def notes(name):
    return {note["code"]: note["cause"] for note in facts(name).get("warning_records", [])}


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize(
    "rows",
    [
        'One?@1\n"Two?@2\nThree?@3\nFour is 4"@4\n',
        'One?@1\nTwo?@"2\n\nThree?@3"\n',
        'One?@1\n"Two, then?@b\nThree"@c',
    ],
)
def test_a_quote_that_swallows_rows_is_refused_with_its_line(separator, rows):
    with pytest.raises(UsageError, match="line 3 opens a quote"):
        load(saved(f"question@answer\n{rows}".replace("@", separator)))


@pytest.mark.parametrize(
    ("separator", "question", "noted"),
    [
        (",", "One\ntwo", False),
        (",", "Sum these:\na,b\n1,2", False),
        ("\t", "def f():\n\treturn 1", False),
        (",", "Well, then\nwho?", True),
        (",", "Let x,y be 1 and 2.\nWhat is x+y?", True),
        (",", "Take (1,2)\nand?", True),
        (",", "It costs 1,000.\nHow much?", True),
    ],
)
def test_a_cell_of_several_lines_reads(separator, question, noted):
    assert pairs(saved(f'question{separator}answer\n"{question}"{separator}1\n')) == [(question, "1")]
    assert ("rows_joined" in notes("q.csv")) is noted


def test_a_file_that_quotes_properly_is_believed_with_a_note():
    assert pairs(saved('question,answer\n"x,1\nz",1\n"Who, me?",2\n')) == [("x,1\nz", "1"), ("Who, me?", "2")]
    assert "line 2" in notes("q.csv")["rows_joined"]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (pyarrow.float32(), 0.1, "0.1"),
        (pyarrow.float32(), 123456.7, "123456.7"),
        (pyarrow.float32(), 2.0**30, "1073741824"),
        (pyarrow.float32(), 1e11, "100000000000"),
        (pyarrow.float16(), 3.14, "3.14"),
        (pyarrow.float16(), 1.0625, "1.0625"),
        (pyarrow.list_(pyarrow.float32()), [0.1], "0.1"),
        (pyarrow.decimal128(12, 8), Decimal("1e-7"), "0.00000010"),
    ],
)
def test_a_narrow_number_reads_as_it_was_written(kind, value, text):
    schema = pyarrow.schema({"question": pyarrow.string(), "answer": kind})
    assert pairs(saved(parquet([{"question": "?", "answer": value}], schema), "q.parquet")) == [("?", text)]


def test_narrow_numbers_among_options_read_as_they_were_written():
    options = pyarrow.struct({"A": pyarrow.float32(), "B": pyarrow.float64()})
    schema = pyarrow.schema({"question": pyarrow.string(), "choices": options, "answer": pyarrow.string()})
    saved(parquet([{"question": "?", "choices": {"A": 0.1, "B": 0.2}, "answer": "A"}], schema), "q.parquet")
    assert pairs("q.parquet") == [("?\n\nA. 0.1\nB. 0.2", "A")]


@pytest.mark.parametrize(
    ("separator", "answers", "code", "rows"),
    [
        (";", ["3,142", "7", "12.000"], "ambiguous_numbers", "line 2, line 4 "),
        ("\t", ["1.250 €", "2,5"], "ambiguous_numbers", "line 2 "),
        (",", ["#DIV/0!", "#1", "#N/A", "#WERT!", "#FFF"], "spreadsheet_errors", "line 2, line 4, line 5 "),
        (",", ["1", *[" "] * 12], "blank_answers", "line 12 and 2 more"),
        ("\t", ["3,142", "12.000"], None, ""),
        (";", ["2,5", "0,125", "3,1420", "12000"], None, ""),
        (",", ["", ""], None, ""),
    ],
)
def test_doubtful_answers_are_noted_by_their_rows(separator, answers, code, rows):
    found = notes(saved(f"question{separator}answer\n" + "".join(f"Who?{separator}{each}\n" for each in answers)))
    assert list(found) == ([code] if code else [])
    assert all(rows in cause and "q.csv" not in cause and answers[0] + " " not in cause for cause in found.values())
