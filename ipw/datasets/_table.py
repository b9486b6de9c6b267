"""The questions in a table that ipw has not seen before: which of its columns holds what."""

import functools
import json
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath, PureWindowsPath

from ipw._records.note import Note
from ipw.datasets._choices import Options, lettered, options_in, where_needed
from ipw.datasets._dataset import Placed
from ipw.datasets._formats.row import Row, key_of
from ipw.datasets._notes import warn
from ipw.datasets._truths import Truths
from ipw.errors import UsageError

_log = logging.getLogger("ipw")

# For each role, the usual names, then those that count only where none of the usual ones is there.
_NAMES = {
    "question": ("question questions questiontext prompt prompts query problem", "input instruction task text q"),
    "answer": (
        "answer answers finalanswer correctanswer expected expectedanswer expectedoutput gold goldanswer goldenanswers "
        "groundtruth truth referenceanswer target",
        "reference solution ideal label output a",
    ),
    "id": ("id", "questionid queryid taskid uniqueid qid uid"),
    "category": ("category", "subject topic"),
    "attachment": ("attachment", "filename"),
    "choices": ("choices", "options"),
}
# These hold the answer only beside options.
_KEYS = {"answerkey", "answerindex", "answeridx"}
_WITH_FLAGS = ("question", "answer", "id")
_MOST_SPELLINGS = 10_000
# A worked solution, as GSM8K writes it.
_WORKED = re.compile(r"\s#### *(-?\$?[\d,.]*\d)\Z")

# Gives a table's rows from the names that its header may have, an encoding and a sheet.
Rows = Callable[[Sequence[str], str | None, str | None], Iterable[Row]]


def reader(name: str, rows: Rows, *, own_scorer: bool) -> Callable[..., Iterator[Placed]]:
    """The `read` of a table. Only a scorer of the user's own, or a judge, can take several answers to a question."""

    def read(
        encoding: str | None,
        sheet: str | None,
        question_column: str | None,
        answer_column: str | None,
        id_column: str | None,
        choices_column: str | None,
    ) -> Iterator[Placed]:
        if answer_column and answer_column == question_column:
            raise UsageError("--question-column and --answer-column name the same column. Give each its own.")
        given = {"question": question_column, "answer": answer_column, "id": id_column, "choices": choices_column}
        named = {role: column for role, column in given.items() if column}
        wanted = [column for role in _WITH_FLAGS for column in ([named[role]] if role in named else _usual(role))]
        questions = _questions(name, rows(wanted, encoding, sheet), named, own_scorer)
        return lettered(questions if choices_column else where_needed(questions))

    return read


def _questions(
    name: str, rows: Iterable[Row], named: dict[str, str], own_scorer: bool
) -> Iterator[tuple[Placed, Options | None]]:
    found: dict[str, str | None] = {}
    spellings: dict[str, str] = {}
    say_once, truths = functools.cache(_log.info), Truths()

    # The rows of a JSON file need not all have the same keys.
    @functools.lru_cache(64)
    def roles_of(columns: tuple[str, ...]) -> dict[str, str]:
        roles = _roles(columns, named, name)
        found.update(dict.fromkeys(filter(None, columns)) | found | {column: role for role, column in roles.items()})
        return roles

    def first_spelling(category: str) -> str:
        # "Maths" and "maths." are one category.
        if len(spellings) >= _MOST_SPELLINGS:
            return category
        return spellings.setdefault(unicodedata.normalize("NFKC", category).casefold().rstrip("."), category)

    for number, row in enumerate(rows, 1):
        if "question" not in (roles := roles_of(tuple(row.cells))):
            if number > 1:
                raise UsageError(f"{row.place} has no question. Add one, or delete the row.")
            raise _no_column(name, "question", named, row.cells)
        text = row.text(roles["question"]).strip()
        id = row.text(roles["id"]).strip() if "id" in roles else str(number)
        options = _options(row, roles["choices"], "choices" in named) if "choices" in roles else None
        expected = _answer(row, roles["answer"], own_scorer) if "answer" in roles else None
        truths.see(row, roles.get("answer", ""), expected)
        if (
            expected
            and (classes := row.classes.get(roles["answer"]))
            and (options or not _asks_for_a_number(text, len(classes)))
        ):
            expected, options = _class_named(row, roles["answer"], classes, options)
            say_once("The numbers under %r are read as the names of their classes.", roles["answer"])
        if expected and "####" in expected and (worked := _WORKED.search(expected)):
            expected = worked[1]
            say_once("Of a worked answer, the number after #### counts.")
        category = _cell(row, roles["category"]) if "category" in roles else None
        attachment = _attachment(row, roles["attachment"], name) if "attachment" in roles else None
        category = category and first_spelling(category)
        yield Placed(id, text, expected=expected, category=category, attachment=attachment, place=row.place), options
    for role in named.keys() - found.values() if found else ():
        if (role, named[role]) != ("choices", "none"):
            raise _no_column(name, role, named, found)
    truths.warn()
    if unused := ", ".join(column for column, role in found.items() if not role):
        advice = "" if "answer" in found.values() else " If one holds the answers, name it with --answer-column."
        _log.info("Columns that are not used: %.200s.%s", unused, advice)


def _usual(role: str) -> list[str]:
    return " ".join(_NAMES[role]).split()


def _roles(columns: tuple[str, ...], named: dict[str, str], file: str) -> dict[str, str]:
    taken, roles = {key_of(name) for name in named.values()}, {}
    for role, tiers in _NAMES.items():
        if named.get(role) in columns:
            roles[role] = named[role]
            continue
        for keys in [{key_of(named[role])}] if role in named else [set(tier.split()) - taken for tier in tiers]:
            matches = [column for column in columns if key_of(column) in keys]
            if len(matches) > 1 and role in _WITH_FLAGS:
                raise UsageError(
                    f"{file} has several columns that could hold the {role}: {', '.join(matches)}.\n"
                    f"Name one with --{role}-column."
                )
            if matches:
                roles[role] = matches[0]
                break
    keys_beside = [column for column in columns if key_of(column) in _KEYS and "choices" in roles]
    if keys_beside and "answer" not in roles.keys() | named:
        roles["answer"] = keys_beside[0]
    return roles


def _no_column(place: str, role: str, named: dict[str, str], columns: Iterable[str]) -> UsageError:
    lacks = f"column {named[role]!r}" if role in named else f"{role} column"
    return UsageError(
        f"{place} has no {lacks} (found: {', '.join(filter(None, columns)):.200}).\n"
        f"Name it with --{role}-column NAME. A table needs a row of column names above its questions."
    )


def _cell(row: Row, column: str) -> str | None:
    return (text := row.optional(column)) and text.strip()


def _answer(row: Row, column: str, own_scorer: bool) -> str | None:
    """A list of one is its item. More may be alternatives or parts, which only the user's own scorer can know."""
    if isinstance(answers := row.cells[column], (list, dict)):
        if isinstance(answers, list) and len(answers) < 2:
            row = row._replace(cells={column: answers[0] if answers else None})
        elif own_scorer:
            return json.dumps(answers, ensure_ascii=False, default=str)
    return _cell(row, column)


def _options(row: Row, column: str, is_named: bool) -> Options | None:
    if (options := options_in(row, column)) or str(row.cells[column]).strip() in ("", "None", "nan", "[]", "{}"):
        return options
    remedy = 'Write them as ["first", "second"].'
    if is_named:
        raise UsageError(f"{row.place}: {column!r} holds {row.cells[column]!r:.60}, not a list of options. {remedy}")
    warn(Note("options_not_shown", f"Where {column!r} holds no list of options, the model does not see it.", remedy))
    return None


def _asks_for_a_number(question: str, classes: int) -> bool:
    return {*map(str, range(classes))} <= {*re.findall(r"\b\d+\b", question)}


def _class_named(
    row: Row, column: str, classes: Sequence[str], options: Options | None
) -> tuple[str | None, Options | None]:
    """The name of the answer's class, and options that it can pick from. The hub writes -1 for a withheld one."""
    name = written = _answer(row, column, own_scorer=False)
    if numbered := dict(zip(map(str, range(len(classes))), classes, strict=True)).get(written or ""):
        if isinstance(row.cells[column], str) and written in classes and written != numbered:
            raise UsageError(
                f"{row.place}: {written!r} under {column!r} is one class's name and another's number.\n"
                "Download the file, and name it with --dataset to have its cells read as they stand."
            )
        name = numbered
    elif written == "-1" and written not in classes:
        return None, options
    # Classes such as A to D, 1 to 4 or choice1 and choice2 are the options' labels. Others are their texts.
    if options and not options.labels and name and (len(name) == 1 or name not in options.texts):
        options = options._replace(labels=[*(sorted(classes) if len(name) == 1 else classes)][: len(options.texts)])
    return name, options


def _attachment(row: Row, column: str, name: str) -> str | None:
    if not (attachment := _cell(row, column)):
        return None
    # A file of questions may come from anyone, and what it attaches is sent to the model.
    path = PureWindowsPath(attachment)
    if path.anchor or ".." in path.parts or path.as_posix() == PurePath(name).name:
        raise UsageError(
            f"{row.place}: {attachment!r} cannot be attached.\n"
            "Put the attachment in or below the folder of the questions, and give its path from there."
        )
    return path.as_posix()
