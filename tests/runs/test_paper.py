import json
import re
from pathlib import Path

import pytest

from tests.support.server import question_of, say

# How many of each benchmark's four questions a model gets right.
RIGHT = {"small": {"sums": 2, "maps": 0}, "medium": {"sums": 3, "maps": 1}, "large": {"sums": 4, "maps": 3}}


@pytest.mark.slow
def test_a_study_of_three_models_on_two_benchmarks_gives_a_papers_table_and_figures(plan, server, main):
    def script(request):
        asked = re.search(r"(sums|maps) (\d)", question_of(request))
        right = asked and int(asked[2]) < RIGHT[request["model"]][asked[1]]
        return say(f"FINAL ANSWER: {'yes' if right else 'no'}")

    server.script = script
    for name in ("sums", "maps"):
        Path(name).mkdir()
        Path(name, "test.csv").write_text("question,answer\n" + "".join(f"{name} {n}?,yes\n" for n in range(4)))
    benchmarks = [{"name": name, "dataset": f"{name}/test.csv"} for name in ("sums", "maps")]
    file = plan(agent="simple", max_queries=4, grid={"model": [*RIGHT], "benchmark": benchmarks})
    assert "Did you mean" in main("study", file, "--metric", "acuracy").stderr and not server.requests

    shown = main("study", file, "--metric", "accuracy,throughput").stdout
    assert re.search(r"^large +100% \(.*?\) +75% \(.*?\) +88% \(", shown, re.MULTILINE)
    assert "Runs of 4 questions on maps" in shown and "share no questions" not in shown
    page = Path("results/s/comparison.html").read_text()
    assert "Overall: Output tokens per second" in page and "geometric mean" in page and 'id="frontier-2"' in page

    picked = "--metric", "accuracy,ipw,ipj", "--metric", "p95_latency,throughput,mean_batch"
    table = json.loads(main("compare", "results/s", "--json", *picked).stdout)["table"]
    means = {row["system"]: row["overall"]["accuracy"]["value"] for row in table["systems"]}
    assert means == {"small": 0.25, "medium": 0.5, "large": 0.875} and len(table["metrics"]) == 6

    assert main("export", "results/s", *picked).returncode == 0
    markdown, latex = (Path("export", name).read_text() for name in ("table.md", "table.tex"))
    assert "| System | sums: Accuracy | sums: Intelligence per watt | maps: Accuracy |" in markdown
    assert r"\multicolumn{2}{c}{Overall}" in latex and r"\cmidrule(lr){6-7}" in latex and "estimated CPU" in latex
    for name in ("frontier", "frontier-2"):
        pdf = Path("export/plots", f"{name}.pdf").read_bytes()
        # 3.25 inches.
        assert b"/MediaBox [ 0 0 234 " in pdf and b"/Type3" not in pdf
