"""A meter of the whole machine. Each made-up device draws 100 W."""

import pytest

import ipw
from ipw.errors import UsageError
from tests.support.recorded import CPU, ESTIMATE, GPU, recorded

WALL = {"id": "wall", "kind": "machine", "source": "counter", "sensor": "plug", "name": "A plug"}


@pytest.mark.parametrize(
    ("devices", "basis", "source"),
    [
        ([GPU, CPU, WALL], ["gpu0", "cpu0"], "measured"),
        ([GPU, ESTIMATE, WALL], ["gpu0", "cpu"], "mixed"),
        ([ESTIMATE, WALL], ["wall"], "measured"),
        ([WALL], ["wall"], "measured"),
    ],
)
def test_a_machine_is_never_added_to_its_devices(devices, basis, source):
    results = ipw.load(recorded([100, 300], devices=devices))
    queries, summary = results.queries, results.summary
    assert queries.machine_joules.tolist() == queries.wall_joules.tolist() == pytest.approx([100, 300])
    assert queries.joules.tolist() == pytest.approx([100 * len(basis), 300 * len(basis)])
    assert (queries.lm_joules + queries.tool_joules + queries.overhead_joules).tolist() == pytest.approx(queries.joules)
    assert ([own["id"] for own in summary["energy_basis"]], summary["energy_source"]) == (basis, source)
    assert summary["books"]["query_joules"] == summary["totals"]["joules"] == pytest.approx(400 * len(basis))
    assert (summary["measured_joules"] + (summary["estimated_joules"] or 0)) == pytest.approx(400 * len(basis))
    assert summary["totals"]["machine_joules"] == summary["machines"][0]["joules"] == pytest.approx(400)


def test_a_machine_contains_only_the_devices_of_its_own_host():
    elsewhere = WALL | {"id": "far", "host_meter": "meter1"}
    queries = ipw.load(recorded([100], devices=[CPU | {"beside_model": False}, WALL, elsewhere])).queries
    assert [queries[name][0] for name in ("joules", "machine_joules")] == pytest.approx([200, 200])


@pytest.mark.slow
def test_runs_on_unlike_devices_can_be_compared_by_their_machines(main):
    runs = [recorded([100, 300], devices=[GPU, CPU, WALL]), recorded([200, 600], devices=[WALL])]
    assert "add --basis machine" in " ".join(ipw.compare(runs).notes)
    rows = ipw.compare(runs, basis=["machine"]).rows
    assert [row["cost_per_query"]["value"] for row in rows] == pytest.approx([200, 400])
    assert {row["basis"] for row in rows} == {"measured machine"}
    with pytest.raises(UsageError, match="Give --basis machine alone"):
        ipw.compare(runs, basis=["machine", "gpu"])


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "warned"), [([GPU], False), ([GPU, ESTIMATE], False), ([GPU, CPU], True)])
def test_a_meter_that_sees_less_than_the_measured_devices_is_warned_of_also_in_a_comparison(main, devices, warned):
    runs = [recorded([100, 300], devices=[*devices, WALL]) for _ in range(2)]
    codes = [note["code"] for note in ipw.load(runs[0]).summary["warning_records"]]
    assert ("machine_under_devices" in codes) == warned
    notes = " ".join(ipw.compare(runs, basis=["machine"], labels=["a", "b"]).notes)
    assert ("b: wall saw 400 J, and the machine's own devices drew 800 J" in notes) == warned
    if ESTIMATE not in devices:
        assert ("400 J measured, of which its devices drew a part" in main("report", runs[0]).stdout) != warned


def test_a_device_that_is_named_like_its_kind_leaves_the_kinds_column_whole():
    assert ipw.load(recorded([100], devices=[CPU, ESTIMATE])).queries.cpu_joules[0] == pytest.approx(200)
