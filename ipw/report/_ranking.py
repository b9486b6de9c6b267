"""A comparison's rankings and settings as tables."""

from dataclasses import replace
from os.path import commonprefix

from ipw._records.comparison import RankedRun
from ipw.analysis import Comparison, dollars, figure, listed, percent, with_interval, worded
from ipw.report._facts import Table

_VALUE_CHARACTERS, _LEAD_CHARACTERS = 100, 20


def in_order(comparison: Comparison) -> list[RankedRun]:
    """The runs by group, then from the cheapest correct answer on. Those without a rank come last."""

    def place(row: RankedRun) -> list[float]:
        keys = (
            row["rank"] is None,
            row["group"],
            row["rank"],
            row["cost_per_correct"]["value"],
            row["cost_per_query"]["value"],
        )
        return [float("inf") if key is None else key for key in keys]

    return sorted(comparison.rows, key=place)


def by_benchmark(comparison: Comparison) -> list[Comparison]:
    """The rows and pairs of each benchmark alone."""
    parts = []
    for benchmark in comparison.table["benchmarks"]:
        rows = {row["label"]: row for row in comparison.rows if row["benchmark"] == benchmark["name"]}
        pairs = [pair for pair in comparison.pairs if pair["a"] in rows and pair["b"] in rows]
        parts.append(replace(comparison, rows=[*rows.values()], pairs=pairs))
    return parts


def ranking_tables(comparison: Comparison) -> list[Table]:
    """A ranking for each benchmark."""
    return [ranking_table(part) for part in by_benchmark(comparison)]


def ranking_table(comparison: Comparison) -> Table:
    """Each run's own figures. Groups are ranked apart, and runs that cannot be told apart share a rank."""
    unit, word = {"joules": ("J", figure), "tokens": ("Tokens", figure)}.get(comparison.by, ("Dollars", dollars))
    apart = len({row["group"] for row in comparison.rows} - {None}) > 1
    names = list(dict.fromkeys(row["benchmark"] for row in comparison.rows))
    on = f" on {listed(names)}" * (len(comparison.table["benchmarks"]) > 1)
    questions = comparison.rows[0]["questions"]
    uneven = any(row["questions"] != questions for row in comparison.rows)
    rows = [
        [
            row["label"],
            "-" if row["rank"] is None else f"{row['rank']}" + f" in group {row['group']}" * apart,
            *[f"{row['questions']:,}"] * uneven,
            with_interval(row["accuracy"], word=percent),
            *(with_interval(row[key], word=word) for key in ("cost_per_correct", "cost_per_query")),
            {True: "yes", False: "no", None: "-"}[row["frontier"]],
            *[row["basis"]] * apart,
        ]
        for row in in_order(comparison)
    ]
    costs = [f"{unit} per correct answer", f"{unit} per query"]
    header = ["Run", "Rank", *["Questions"] * uneven, "Accuracy", *costs, "Frontier", *["Basis"] * apart]
    title = f"Runs{f' of {questions:,} questions' * (questions > 1 and not uneven)}{on}, with 95% intervals"
    # The table is often copied alone, so it says itself what is estimated.
    bases = [row["basis"] for row in comparison.rows if row["group"] and unit == "J" and not apart]
    return Table(f"{title}: {bases[0]}" if bases else title, header, rows)


def settings_table(comparison: Comparison) -> Table:
    """What differs, with a column for each run."""
    rows = [[name, *_shortened([*map(worded, values)])] for name, values in comparison.settings.items()]
    return Table("Settings that differ", ["Setting", *(row["label"] for row in comparison.rows)], rows)


def _shortened(texts: list[str]) -> list[str]:
    """Long values are cut around the place where each parts from the most alike, so that they do not look the same."""

    def cut(text: str) -> str:
        shared = max((len(commonprefix([text, other])) for other in texts if other != text), default=0)  # noqa: RUF071
        start = shared - _LEAD_CHARACTERS if shared > _VALUE_CHARACTERS - _LEAD_CHARACTERS else 0
        end = start + _VALUE_CHARACTERS
        return "…" * bool(start) + text[start:end] + "…" * (end < len(text))

    return [text if len(text) <= _VALUE_CHARACTERS else cut(text) for text in texts]


def holders_table(settings: Table) -> Table:
    """The same where the runs are too many for columns: a row for each value, with the runs that have it."""
    rows = [
        [name, value, ", ".join(label for label, own in zip(settings.header[1:], values, strict=True) if own == value)]
        for name, *values in settings.rows
        for value in dict.fromkeys(values)
    ]
    return Table(settings.title, ["Setting", "Value", "Runs"], rows)
