import csv
import datetime
import json
import logging
import random
from pathlib import Path

import openpyxl
import pytest

from ipw.datasets._formats import json as json_format
from ipw.datasets._formats import xlsx
from ipw.datasets._formats.row import MOST_ROW_CHARACTERS
from ipw.errors import UsageError
from tests.support.questions import facts, load, pairs, parquet
from tests.support.server import say

CLEAN = 'question,answer\n"Who, then?",007\n"Say ""é""\nagain",NA\n'
WANTED = [("Who, then?", "007"), ('Say "é"\nagain', "NA")]
RECORDS = [{"question": question, "answer": answer} for question, answer in WANTED]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save("q.xlsx")
    return "q.xlsx"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("q.csv", CLEAN.replace("\n", "\r")),
        ("Q.CSV", 'sep=;\n PROMPT ;Expected Answer;\nWho, then?;007;\n;;\n\n"Say ""é""\nagain"; NA ;\n'),
        ("q.csv", 'Questions\n"Quiz, by Ann\nExported,2024,May\n,\n' + CLEAN),
        ("q.csv", CLEAN.replace("007\n", "007\nquestion,answer\n")),
        ("q.tsv", CLEAN.replace('",', '"\t').replace("n,a", "n\ta")),
        ("q.txt", CLEAN.replace('",', '"\t').replace("n,a", "n\ta")),
        ("q", CLEAN),
        ("q.jsonl", "\ufeff\n" + LINES.replace("\n", "\r\n\r\n")),
        ("q.json", LINES),
        ("q.data", json.dumps(RECORDS, indent=2)),
        ("q.json", json.dumps({"version": 1, "questions": RECORDS})),
        ("q.json", json.dumps([{"Query": question, "answers": [answer]} for question, answer in WANTED])),
        ("q.bin", parquet(RECORDS)),
    ],
    ids=lambda value: value if len(value) < 8 else "",
)
def test_a_file_as_people_save_it_equals_a_clean_one(name, content):
    assert pairs(saved(name, content)) == WANTED
    assert facts(name)["fingerprint"] == facts(saved("elsewhere/clean.csv", CLEAN))["fingerprint"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    saved("q.csv", CLEAN.encode(encoding))
    with pytest.raises(UsageError, match=r"not UTF-8.*\n.*--encoding"):
        load("q.csv")
    assert pairs("q.csv", encoding=encoding) == WANTED


def test_cells_stay_text():
    cells = ["007", "NA", "None", "null", "01/02/2024", "1.10", "1e5", "TRUE"]
    assert pairs(saved("q.csv", "question,answer\n" + "".join(f"{c},{c}\n" for c in cells))) == [(c, c) for c in cells]


def test_numbers_and_text_share_a_json_column():
    lines = "".join(
        f'{{"question": "?", "answer": {answer}}}\n' for answer in [12, '"Oslo"', "1.10", 0, "false", "NaN"]
    )
    loaded = load(saved("q.jsonl", '{"question": "?"}\n' + lines))
    assert [question.expected for question in loaded] == [None, "12", "Oslo", "1.10", "0", "false", None]


@pytest.mark.parametrize("scorer", ["judge", "mine:score", "a-packages-scorer", max])
def test_several_answers_reach_a_scorer_that_can_take_them(scorer):
    saved("q.jsonl", '{"question": "?", "answers": ["b", "c"]}')
    assert pairs("q.jsonl", scorer=scorer) == [("?", '["b", "c"]')]


def test_typed_parquet_cells_read_as_they_were_written():
    rows = [{"id": 1, "question": datetime.date(2024, 3, 1), "answer": answer} for answer in (12.0, float("nan"))]
    rows[1]["id"] = 2
    assert pairs(saved("q.parquet", parquet(rows))) == [("2024-03-01", "12"), ("2024-03-01", None)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", '\ufeff"Hi", who; me?\r\n\r\n[1] or 2\r\n'),
        ("q.txt", 'Questions:\n"Hi", who; me?\n[1] or 2'),
        ("q.csv", 'question\n"""Hi"", who; me?"\n[1] or 2'),
        ("q.csv", 'Questions\nprompt\n"""Hi"", who; me?"\n[1] or 2'),
        ("q.json", json.dumps({"questions": ['"Hi", who; me?', "[1] or 2"]})),
        ("q.json", json.dumps(['"Hi", who; me?', "[1] or 2"])),
    ],
)
def test_a_plain_list(name, content):
    assert pairs(saved(name, content)) == [('"Hi", who; me?', None), ("[1] or 2", None)]


def test_any_text_survives_csv_and_json(monkeypatch):
    monkeypatch.setattr(json_format, "_CHUNK_CHARACTERS", 7)
    chance = random.Random(1)
    for _ in range(30):
        rows = [tuple(f"<{''.join(chance.choices(ODD, k=9))}>" for _ in "qa") for _ in range(4)]
        with Path("q.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=chance.choice(",;\t|")).writerows([("question", "answer"), *rows])
        records = [{"question": question, "answer": answer, "n": [1.5, None, True]} for question, answer in rows]
        assert pairs("q.csv") == pairs(saved("q.json", json.dumps(records, indent=chance.choice([None, 1])))) == rows


ODD = ",;\t|\"' \n\\{}[]é😀\u2028a1"


def test_a_workbook_reads_as_it_shows():
    rows = [[None, "Questions"], [], [None, "ID", "Question", "Answer"]]
    answers = [7, 0.25, 0.1 + 0.2, 12.0, datetime.date(2024, 3, 1), "NA", None]
    rows += [[None, n, "?", answer, None, "a note"] for n, answer in enumerate(answers, 10)]
    loaded = load(workbook({"D4": "000", "D5": "0%"}, quiz=rows, notes=[["Made in May"]]))
    assert [question.expected for question in loaded] == ["007", "25%", "0.3", "12", "2024-03-01", "NA", None]
    assert loaded[0].id == "10"


def test_times_codes_and_line_breaks_read_as_the_sheet_shows_them():
    cells = [
        (datetime.time(10, 30), "hh:mm", "10:30"),
        (datetime.time(10, 30), "hh:mm:ss", "10:30:00"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00"),
        (datetime.datetime(2024, 3, 1, 9, 5), "d/m/yy h:mm", "2024-03-01 09:05"),
        (5010001, "00000\\-0000", "00501-0001"),
        (12345, "000", "12345"),
        ("a_x000D__x000A_b_x005F_x000A_", "@", "a\nb_x000A_"),
    ]
    formats = {f"B{number}": cell[1] for number, cell in enumerate(cells, 2)}
    loaded = load(workbook(formats, quiz=[["question", "answer"], *[["?", cell[0]] for cell in cells]]))
    assert [question.expected for question in loaded] == [cell[2] for cell in cells]


@pytest.mark.parametrize("target", ["set/q.csv", "private.txt"])
def test_a_link_attaches_neither_the_answers_nor_a_file_from_outside(target):
    saved("set/q.csv", "question,answer,attachment\na,1,notes.txt\n")
    saved("private.txt", "mine")
    Path("set/notes.txt").symlink_to(Path(target).resolve())
    with pytest.raises(UsageError, match="cannot be attached: it is a link"):
        load("set/q.csv")


def test_a_formula_gives_its_stored_result_or_a_message():
    with pytest.raises(UsageError, match=r"row 2.*formula"):
        load(workbook(quiz=[["question", "answer"], ["1 + 1?", "=1+1"]]))
    with pytest.importorskip("xlsxwriter").Workbook("q.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["question", "1 + 1?", None, "1 + 2?"])
        sheet.write_column("B1", ["answer", None, 0])
        sheet.write_formula("B2", "=1+1", None, 2)
        sheet.write_formula("B4", "=1+2", None, 3)
        sheet.write_rich_string("A3", "Zéro ", book.add_format({"bold": True}), "is", "?")
    assert pairs("q.xlsx") == [("1 + 1?", "2"), ("Zéro is?", "0"), ("1 + 2?", "3")]


def test_several_sheets_of_questions_need_a_choice():
    workbook(easy=[["question"], ["A?"]], hard=[["question"], ["B?"]])
    with pytest.raises(UsageError, match=r"easy, hard.*--sheet"):
        load("q.xlsx")
    assert pairs("q.xlsx", sheet="hard") == [("B?", None)]


def test_flags_settle_the_columns():
    saved("q.csv", "Quiz\nnr;Frage;question;Lösung\nx1;Wer?;Who?;Ich\n")
    (question,) = load("q.csv", question_column="frage", answer_column="Lösung", id_column="NR")
    assert (question.id, question.text, question.expected) == ("x1", "Wer?", "Ich")


def test_a_column_that_may_hold_the_answers_is_pointed_out(caplog):
    with caplog.at_level(logging.INFO, "ipw"):
        assert pairs(saved("q.csv", "question,right\nWho?,Me\n")) == [("Who?", None)]
    assert "right" in caplog.text and "--answer-column" in caplog.text


def test_spellings_of_a_category_are_one():
    saved("q.csv", "question,category\na,Café\nb,cafe\u0301.\nc,C\nd,C++\n")
    assert [question.category for question in load("q.csv")] == ["Café", "Café", "C", "C++"]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("q.csv", "id,prompt_txt,gold\n1,a,b\n", {}, r"found: id, prompt_txt, gold\).\n.*--question-column"),
        ("q.csv", "a,b\n1,2\n", {"question_column": "a", "answer_column": "a"}, "the same column"),
        ("q.csv", "Who?,Me\nWhat?,It\n", {}, "needs a row of column names"),
        ("q.csv", "Frage,Wahl\nWer?,A\n", {}, "found: Frage, Wahl"),
        ("q.jsonl", '{"frage": "Wer?", "wahl": [{"text": "Du"}]}\n' * 2, {}, "found: frage, wahl"),
        ("q.csv", "question,prompt\na,b\n", {}, r"question, prompt.\n.*--question-column"),
        ("q.csv", "question,answer,expected\na,b,c\n", {}, "--answer-column"),
        ("q.csv", "question,answer,answer\na,b,c\n", {}, "two columns named 'answer'"),
        ("q.csv", CLEAN, {"answer_column": "gold"}, "no column 'gold'"),
        ("q.csv", CLEAN, {"encoding": "klingon"}, "no encoding 'klingon'"),
        ("q.csv", CLEAN, {"level": 1}, "--level does not apply"),
        ("q.csv", CLEAN + "Who, me?,yes\n", {}, "line 5 has 3 cell"),
        ("q.csv", CLEAN + "Who\nelse?,yes\n", {}, "line 5 has 1 cell"),
        ("q.csv", CLEAN + '"Who?,yes\nMe?,no\n', {}, "line 5 has a quote"),
        ("q.csv", CLEAN + ",yes\n", {}, "line 5 has nothing under 'question'"),
        ("q.csv", "id,question\n7,a\n\n7,b\n", {}, "line 4 repeats the id '7' of line 2"),
        ("q.csv", "question,answer\n", {}, "no questions"),
        ("q.csv", "", {}, "no questions"),
        ("q.csv", "question,attachment\na,\nb,gone.pdf\n", {}, r"line 3.*missing.*gone\.pdf"),
        ("q.csv", "question,attachment\na,../x\n", {}, "line 2.*cannot be attached"),
        ("q.csv", "question,attachment\na,/x\n", {}, "line 2.*cannot be attached"),
        ("q.csv", "question,attachment\na,./q.csv\n", {}, "line 2.*cannot be attached"),
        ("q.jsonl", LINES + '{"question": "a"\n' + LINES, {}, "line 3 is not valid JSON"),
        ("q.jsonl", LINES + '{"question": "a', {}, "line 3 is not valid JSON"),
        ("q.jsonl", LINES + '{"answer": "a"}', {}, "line 3 has no question"),
        ("q.jsonl", '{"question": "a", "answer": ["b", "c"]}', {}, "line 1.*not one text"),
        ("q.jsonl", '{"question": "a", "question": "b"}', {}, "line 1.*given twice"),
        ("q.jsonl", '{"question": "\\ud83d"}', {}, "line 1 holds half of a character"),
        ("q.json", json.dumps(RECORDS)[:-1], {}, "never ends"),
        ("q.json", "[" * 100_000, {}, "nests too deeply"),
        ("q.json", '{"question": ["a", "b"], "answer": ["c", "d"]}', {}, "not one text"),
        ("q.parquet", parquet(RECORDS)[:-9], {}, "no whole Parquet"),
        ("q.xlsx", b"PK\x03\x04 and no more", {}, "no whole xlsx"),
        ("q.xls", b"\xd0\xcf\x11\xe0", {}, "Save it as"),
        ("q.txt", "a\n" + "é" * 500_001, {}, "line 2: the question is longer than 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_fault_is_reported_with_its_place(name, content, settings, message):
    with pytest.raises(UsageError, match=message) as refusal:
        load(saved(name, content), **settings)
    assert len(str(refusal.value).splitlines()) <= 2


def test_a_question_of_one_megabyte_is_allowed():
    assert len(load(saved("q.csv", "question,answer\n" + "a" * 1_000_000 + ",b\n"))[0].text) == 1_000_000


@pytest.mark.parametrize(("name", "start"), [("q.txt", ""), ("q.json", '[{"question": "')])
def test_an_endless_row_is_refused_unread(name, start):
    with pytest.raises(UsageError, match=r"line 1 .*16 MB"):
        load(saved(name, start + "a" * (2 * MOST_ROW_CHARACTERS + 2_000_000)))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(xlsx, "_MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(UsageError, match="unpacks to more"):
        load(workbook(quiz=[["question"], ["A?"]]))


def test_an_attachment_past_100_mb_is_refused_before_metering(run):
    with Path("big.bin").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(UsageError, match=r"line 2.*big\.bin.*100 MB"):
        run(dataset=saved("q.csv", "question,attachment\na,big.bin\n"))
    assert not Path("results").exists()


def test_the_fingerprint_holds_an_attachments_bytes_and_not_its_place():
    def fingerprint(folder, notes):
        saved(f"{folder}/notes.txt", notes)
        return facts(saved(f"{folder}/q.csv", "question,attachment\na,notes.txt\n"))["fingerprint"]

    assert fingerprint("one", "x") == fingerprint("two", "x") != fingerprint("three", "y")
    assert Path(load("three/q.csv")[0].attachment).read_text() == "y"


@pytest.mark.slow
def test_a_spreadsheet_runs_and_without_answers_gives_energy_only(run, server):
    server.script = lambda request: say("It is agent 007.")
    queries = run(dataset=saved("q.csv", "Question;Answer\nWho?;007\nWho else?;006\n")).queries
    assert queries.correct.tolist() == [True, False] and queries.expected.tolist() == ["007", "006"]
    summary = run(dataset=saved("q.txt", "Who?\n")).summary
    assert summary["accuracy"]["value"] is None and summary["joules_per_query"]["value"] > 0
