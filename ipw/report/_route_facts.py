"""Routing policies as plain text and tables, for the terminal and the page."""

from collections.abc import Callable

from ipw._records.routing import Policy
from ipw._records.summary import Metric
from ipw.analysis import Routing, figure, percent, with_interval
from ipw.report._facts import Table

KINDS = ("Can be deployed", "Needs a verifier", "Needs hindsight: a bound, not a policy")
SENDS = {
    "local": "nothing",
    "cloud": "everything, with no local attempt",
    "by_category": "whole categories, chosen on other questions than those it is judged on",
    "on_failure": "queries that ended in an error or a timeout; the cloud's answer replaces the local one",
    "on_wrong": "wrong answers; the verifier is taken to be free and never wrong",
    "both": "everything, beside the local attempt; correct if either is",
    "oracle": "only the wrong answers that the cloud gets right",
}
_MOST_CATEGORIES = 30


def kind_of(policy: Policy) -> str:
    """Which of `KINDS` it is."""
    return KINDS[0 if policy["deployable"] else 1 if policy["needs"] == "a verifier" else 2]


def route_title(routing: Routing) -> str:
    """What was routed."""
    return f"From {routing.local['label']} to {routing.cloud['label']}, on {routing.questions:,} questions"


def route_verdicts(routing: Routing) -> list[str]:
    """What the local model can serve, and what each mixed policy that can be deployed is worth."""
    serves, enough = (with_interval(own, word=_share) for own in (routing.local_serves, routing.local_loses_nothing))
    said = [
        f"The local model answers {serves} of the questions correctly.",
        f"On {enough} the cloud would do no better, but only hindsight tells which those are.",
    ]
    for policy in routing.policies[2:]:
        if not policy["deployable"]:
            continue
        if not 0 < policy["sent"] < 1:
            said.append(f"{policy['name']} sends {'every' if policy['sent'] else 'no'} question to the cloud.")
            continue
        gain = policy["gain_over_random"]
        worth = "beats" if (gain["low"] or 0) > 0 else "is not shown to beat"
        said.append(
            f"{policy['name']} keeps {_share(1 - policy['sent'])} local, at {_points(policy['gain_over_cloud'])} "
            f"against the cloud's accuracy. It {worth} sending as many at random: {_points(gain)}."
        )
    return said


def dollars_heading(routing: Routing) -> str:
    """It says whose dollars are electricity."""
    local, cloud = (own["dollars"] == "electricity alone" for own in (routing.local, routing.cloud))
    whose = "" if local and cloud else "local: " if local else "cloud: "
    return "Dollars per query" + f" ({whose}electricity alone)" * (local or cloud)


def joules_heading(routing: Routing) -> str:
    """It says whose joules they are, and whether any are estimated."""
    bases = [own["basis"] for own in (routing.local, routing.cloud) if own["basis"]]
    marks = ["local alone"] * (not routing.cloud["basis"])
    if any("estimated" in basis for basis in bases):
        marks.append("partly " * any("measured" in basis for basis in bases) + "estimated")
    return "Joules per query" + f" ({', '.join(marks)})" * bool(marks)


def policy_tables(routing: Routing) -> list[Table]:
    """One for each kind of policy. A column that is unknown for every policy is left out, and a note says why."""

    def provider(policy: Policy) -> str:
        found = policy["estimated_provider_joules_per_query"]
        return (
            f"{figure(found['low'], 2)} to {figure(found['high'], 2)}"
            if found
            else "unknown"
            if policy["sent"]
            else "-"
        )

    columns: dict[str, Callable[[Policy], str]] = {
        "Policy": lambda own: own["name"],
        "Sent": lambda own: _share(own["sent"]),
        "Accuracy": lambda own: with_interval(own["accuracy"], word=_share),
        dollars_heading(routing): lambda own: _dollars(own["usd_per_query"]),
        joules_heading(routing): lambda own: with_interval(own["joules_per_query"]),
        "Provider's joules (an estimate)": provider,
    }
    columns = {name: cell for name, cell in columns.items() if set(map(cell, routing.policies)) - {"unknown", "-"}}
    return [
        Table(
            kind, [*columns], [[cell(p) for cell in columns.values()] for p in routing.policies if kind_of(p) == kind]
        )
        for kind in KINDS
    ]


def category_tables(routing: Routing) -> list[Table]:
    """The rule to deploy, if there are categories."""
    rows = [
        [
            own["category"],
            f"{own['questions']:,}",
            *map(percent, (own["local_accuracy"], own["cloud_accuracy"])),
            own["goes_to"],
        ]
        for own in routing.categories[:_MOST_CATEGORIES]
    ]
    cut = f" (the {len(rows)} largest; --json has all)" * (len(routing.categories) > len(rows))
    header = ["Category", "Questions", "Local accuracy", "Cloud accuracy", "Goes to"]
    return [Table(f"by_category's rule, chosen on all the questions{cut}", header, rows)] if rows else []


def route_notes(routing: Routing) -> list[str]:
    """The caveats, and the policies that are missing."""
    return [*routing.notes, *(f"{name} is left out. {why}" for name, why in routing.unavailable.items())]


def _share(value: float | None) -> str:
    return f"{value:.1%}" if value and 0.001 <= value <= 0.999 else percent(value)


def _points(gain: Metric) -> str:
    return with_interval(gain, " points", lambda value: f"{100 * (value or 0):+.1f}")


def _dollars(metric: Metric) -> str:
    """A fourth digit, since policies differ by little. The column's heading says what is electricity."""
    return with_interval({**metric, "electricity_only": False}, word=lambda value: f"${figure(value, 4)}")
