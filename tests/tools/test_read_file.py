import datetime
import struct
import zipfile
from pathlib import Path

import pytest

from ipw.tools._adapt import as_tools
from ipw.tools._attachment import attach, detach
from ipw.tools._context import CURRENT, QueryContext, ToolError
from tests.support.tools import docx, pdf, png, pptx, xlsx, zipped


@pytest.fixture
def attached(converter):
    """Attach a file to a query, and give a function that reads a page of it."""
    (tool,) = as_tools({"class": "read_file", "params": {"page_chars": 500}})
    token = CURRENT.set(query := QueryContext())

    def reader(name, data):
        Path(name).write_bytes(data)
        attach(query, Path(name), (), None)
        return lambda **arguments: tool.call({"path": name, **arguments})

    yield reader
    detach(query)
    CURRENT.reset(token)
    tool.close()


def declaring(size):
    """A small archive whose directory gives its member this size."""
    data = bytearray(zipped({"big.txt": "x"}))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, size)
    return bytes(data)


TABLE = "name;price\ncafé crème;4 €\n"
DOCUMENTS = {
    "clean.csv": (TABLE.encode(), TABLE.strip()),
    "excel.CSV": (TABLE.replace("\n", "\r\n").encode("utf-8-sig"), TABLE.strip()),
    **{
        f"{encoding}.txt": (("\ufeff" + TABLE.replace("\n", "\r\n")).encode(encoding), TABLE.strip())
        for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
    },
    "utf-16.html": ("<p>café crème</p>".encode("utf-16"), "café crème"),
    "formula.xlsx": (xlsx([1, "=A1+1", "#N/A"]), "## Sheet: Sheet\n1,=A1+1,#N/A"),
    "script.py": (b"print(1)\n", "print(1)"),
    "empty.txt": (b"", "[It holds no text.]"),
    "a.pdf": (pdf("Forty-one herons"), "Forty-one herons"),
    "a.docx": (docx("Nine lanterns"), "Nine lanterns"),
    "a.xlsx": (
        xlsx(["007", "NA", "a,b"], [], [1234567.891, None, datetime.date(2020, 1, 2)]),
        '## Sheet: Sheet\n007,NA,"a,b"\n1234567.891,,2020-01-02',
    ),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_reads_as_it_was_written(attached, name):
    data, text = DOCUMENTS[name]
    assert attached(name, data)() == text


def test_an_archive_shows_each_member_and_follows_no_link(attached, tmp_path):
    (tmp_path / "answers.txt").write_text("the truth")
    link = zipfile.ZipInfo("link.txt")
    link.external_attr = 0o120777 << 16
    inner = zipped({"deck.pptx": pptx("Seven slides")})
    text = attached("a.zip", zipped({"in.zip": inner, "p.png": png(), link: f"{tmp_path}/answers.txt", "../x": "up"}))()
    assert "Seven slides" in text and "p.png\n\n[Not shown" in text and "../x\n\nup" in text
    assert "the truth" not in text and not (CURRENT.get().attachment.parent.parent / "x").exists()


def test_pages_add_up_to_the_file(attached):
    text = "".join(f"{n:06} " for n in range(10_000)) + "é"
    read = attached("long.txt", text.encode())
    pages = [read(page=number).rpartition("\n[") for number in range(1, 142)]
    assert "".join(page[0] for page in pages) == text
    assert (pages[0][2], pages[-1][2]) == ("Page 1 of 141. Ask for page 2 to go on.]", "Page 141 of 141.]")
    with pytest.raises(ToolError, match="pages are 1 to 141"):
        read(page=142)


UNREADABLE = {
    "big.zip": (declaring(500_000_001), "more than 500 MB"),
    "big.docx": (declaring(500_000_001), "more than 500 MB"),
    "nested.zip": (zipped({"a.zip": declaring(300_000_000), "b.zip": declaring(300_000_000)}), "more than 500 MB"),
    "cut.xlsx": (xlsx([1])[:200], "damaged"),
    "scan.pdf": (pdf(""), "no text"),
    "data.bin": (bytes(range(256)), "not text"),
    "unmarked.txt": (TABLE.encode("utf-16-le"), "not text in UTF-8"),
    "half.txt": (TABLE.encode("utf-16")[:-1], "not text in utf-16"),
    "windows.txt": (TABLE.encode("cp1252"), "not text in UTF-8"),
    "talk.mp3": (b"ID3", "takes no audio"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_cannot_be_read_is_refused_and_marks_the_query(attached, name):
    data, cause = UNREADABLE[name]
    with pytest.raises(ToolError, match=cause):
        attached(name, data)()
    assert CURRENT.get().flags == {"unread_attachment"}


@pytest.mark.parametrize("tools", [(), ("calculator",), ("python",)])
def test_an_attachment_that_no_tool_can_open_is_unread(tools):
    Path("a.xlsx").write_text("a")
    attach(query := QueryContext(), Path("a.xlsx"), (), tools)
    detach(query)
    assert query.flags == {"unread_attachment"} and not query.attachment.parent.exists()
