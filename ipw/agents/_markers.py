"""What models write into their text besides the answer: thinking, end-of-turn tokens and tool calls."""

import re

_FINAL = r"(?:<\|start\|>assistant)?<\|channel\|>final[^<]{0,20}(?:<\|constrain\|>\w{0,20})?<\|message\|>"
# How a block of thinking opens, and how it closes.
_BLOCKS = {
    "think": ("<think>", "</think>"),
    "thinking": ("<thinking>", "</thinking>"),
    "thought": ("<thought>", "</thought>"),
    "reasoning": ("<reasoning>", "</reasoning>"),
    "mistral": (r"\[THINK\]", r"\[/THINK\]"),
    "kimi": ("◁think▷", "◁/think▷"),
    "seed": ("<seed:think>", "</seed:think>"),
    "cohere": (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>(?:<\|START_RESPONSE\|>)?"),
    "gemma": (r"<\|channel>(?:thought)?", r"<channel\|>"),
    "medgemma": ("<unused94>(?:thought)?", "<unused95>"),
    # A server that drops special tokens leaves "assistantfinal" of the header.
    "harmony": (
        r"(?:<\|start\|>assistant)?<\|channel\|>(?:analysis<\|message\|>|(?=analysis|commentary))",
        rf"{_FINAL}|(?-i:assistantfinal)",
    ),
}
# These may be a document's own elements, so they open a block only at the start of a line.
_ALSO_XML = ("thought", "reasoning")
_MARKER = re.compile(
    "(?=[<[◁`a])(?:(?P<fence>```)|"
    + "|".join(f"(?P<open_{kind}>{opens})|(?P<close_{kind}>{closes})" for kind, (opens, closes) in _BLOCKS.items())
    + ")",
    re.IGNORECASE,
)
_CLOSERS = {kind: closes for kind, (_, closes) in _BLOCKS.items()}
_CLOSERS["harmony"] += r"|<\|end\|>(?!\s{0,9}<\|)"
_ENDS = (
    *("</s>", "<eos>", "<end_of_turn>", "<turn|>", "<seed:eos>", "<\uff5cend▁of▁sentence\uff5c>"),
    *(f"<|{name}|>" for name in ("im_end", "eot_id", "eom_id", "eot", "end", "return", "endoftext", "end_of_text")),
    *(f"<|{name}|>" for name in ("end_of_turn", "endofturn", "END_OF_TURN_TOKEN", "END_RESPONSE", "user")),
)
# After these, a marker that ends the reply is the answer.
_NAMING = (": ", " is ")
_MORE = re.compile(r"\s*\S")
_NEXT_TURN = re.compile(r"<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>")
_WRITTEN_CALL = re.compile(
    r"<(\w{1,9}:|\|)?tool_call|<\uff5ctool▁call|<function[=_ ]|<invoke name=|\[TOOL_CALLS\]|<\|python_tag\|>"
    r'|to=functions\.|"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:|^Action:.*\nAction Input:',
    re.MULTILINE,
)


def split_thinking(content: str) -> tuple[str, str]:
    """The thinking, and the text without it. A block may be empty, unclosed, or opened by the template."""
    thoughts: list[str] = []
    kept: list[str] = []
    # `content[:start]` is sorted into those two.
    start = place = 0
    in_code, only_named, never_closed = False, set[str](), set[str]()
    while marker := _MARKER.search(content, place):
        (edge, _, kind), before, place = str(marker.lastgroup).partition("_"), marker.start(), marker.end()
        is_quoted = (
            before > start and content[before - 1] in "`'\"" and content[before - 1] == content[place : place + 1]
        )
        if edge == "fence":
            in_code = not in_code
        elif edge == "close":
            is_last = not _MORE.match(content, place)
            if not (is_quoted or kind in only_named or (is_last and content.endswith(_NAMING, 0, before))):
                # After a block, a second closer that ends the reply is a slip, and what it follows is the answer.
                if thoughts and is_last:
                    content = content[:before]
                    break
                thoughts += [*kept, content[start:before]]
                kept, start, in_code = [], place, False
        else:
            lead = content[max(start, before - 80) : before]
            starts_a_line = not lead.rpartition("\n")[2].strip()
            if in_code or is_quoted or kind in never_closed or (kind in _ALSO_XML and not starts_a_line):
                closer, opens = None, starts_a_line and not in_code
            else:
                closer = re.compile(_CLOSERS[kind], re.IGNORECASE).search(content, place)
                opens = bool(closer) or starts_a_line
                never_closed |= set() if closer else {kind}
            if opens:
                kept.append(content[start:before])
                thoughts.append(content[place : closer.start() if closer else None])
                start = place = closer.end() if closer else len(content)
            elif not is_quoted:
                only_named.add(kind)
    thinking = "\n".join(filter(None, map(without_end, thoughts)))
    return thinking, without_end("".join([*kept, content[start:]]))


def without_end(text: str) -> str:
    """`text` up to the token that ends the model's turn, which some servers pass on, or even write past."""
    if (turn := _NEXT_TURN.search(text)) and (own := text[: turn.start()].rstrip()).endswith(_ENDS):
        text = text if own.count("```") % 2 else own
    end = len(text := text.strip())
    # An HTML <s> is closed by one of them.
    spare = text.count("</s>") - text.count("<s>") - text.count("<s ")
    while text.endswith(_ENDS, 0, end):
        before = text.rindex("<", 0, end)
        spare -= (is_html := text.startswith("</s>", before))
        if (is_html and spare < 0) or text.endswith(_NAMING, 0, before):
            break
        end = before
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end]


def looks_like_a_call(text: str) -> bool:
    """Whether the model wrote a tool call that the server did not parse."""
    return bool(_WRITTEN_CALL.search(text))
