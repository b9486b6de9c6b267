"""Notice the answers in a table that may not mean what they read as."""

import re
from collections import defaultdict

from ipw._records.note import Note
from ipw.datasets._formats.row import Row, SemicolonCells
from ipw.datasets._notes import Places, warn

_SIGNS = r"[-+\u2212$\u20ac\xa3%\s]{0,3}"
_EITHER_WAY = re.compile(rf"{_SIGNS}[1-9]\d{{0,2}}(?:,\d{{3}}|(?:\.\d{{3}})++){_SIGNS}")
_DECIMAL_COMMA = re.compile(rf"{_SIGNS}(?:[\d.]++,\d\d?|0,\d++){_SIGNS}")
# As Excel, LibreOffice and Google Sheets write them, in several languages.
_ERROR = re.compile(r"#[\xa1\xbf]?[^\Wa-z][^\sa-z!?]{1,14}[!?]|#(?:N/[ABDV]|NV|\u041d/\u0414)|#{3,}|Err:\d{3}")


class Truths:
    """Looks at each row's answer, and makes its notes once all are seen."""

    def __init__(self) -> None:
        self._places, self._any_filled, self._decimal_commas = defaultdict[str, Places](Places), False, False

    def see(self, row: Row, column: str, answer: str | None) -> None:
        """`answer` is the text of the row's cell under `column`."""
        if answer is None:
            self._places["blank"].add(row.place)
            return
        self._any_filled = True
        if answer[0] in "#E" and _ERROR.fullmatch(answer):
            self._places["error"].add(row.place)
        elif ("," in answer or "." in answer) and isinstance(row.cells[column], str):
            self._decimal_commas |= isinstance(row.cells, SemicolonCells) or bool(_DECIMAL_COMMA.fullmatch(answer))
            if _EITHER_WAY.fullmatch(answer):
                self._places["number"].add(row.place)

    def warn(self) -> None:
        """Make the notes."""
        if self._any_filled and (places := self._places.get("blank")):
            cause = f"There is no answer at {places}. Such a question is asked, but not scored."
            warn(Note("blank_answers", cause, "Fill the answer in, or delete the row."))
        if places := self._places.get("error"):
            cause = f"The answer at {places} reads like a spreadsheet's error, so a right reply may be marked wrong."
            warn(Note("spreadsheet_errors", cause, "Correct the formula, or delete the row."))
        if self._decimal_commas and (places := self._places.get("number")):
            cause = (
                f"The table may use decimal commas, so the answer at {places} has two meanings. "
                "Before three digits, ipw reads a comma as a thousands mark and a point as a decimal mark."
            )
            remedy = "Write thousands with no mark, and add a zero to three decimals: 1234 or 1.2340."
            warn(Note("ambiguous_numbers", cause, remedy))
