"""The pages of a comparison and of routing, used in each browser as a reader would."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import ipw
from ipw.report import write_comparison, write_route
from tests.analysis.test_benchmarks import JOULES, on
from tests.report.test_browser import browser, check_contrast, made, visit  # noqa: F401
from tests.support.pages import DESKTOP, LONG_NAME, MARKUP, PHONE, sheets_of
from tests.support.recorded import ESTIMATE, recorded

# ruff: noqa: F811
pytestmark = pytest.mark.slow
NAMES = [f"{LONG_NAME}-{place}" for place in range(12)]
POLICIES = ["local", "cloud", "by_category", "on_failure", "on_wrong", "both", "oracle"]


def _page(name, runs, **options):
    write_comparison(ipw.compare(runs, **options), f"{name}.html")
    return Path(f"{name}.html")


def _dozen():
    """Two pairs of twins, and a last run whose interval is far wider than the plot."""
    costs = [size * JOULES for size in (1, 1, 1.1, 2, 2, 2.1, 3, 3.2, 4, 5, 6)] + [np.r_[[2] * 9, 700]]
    rights = [np.arange(10) < count for count in (7, 7, 7, 8, 8, 8, 5, 9, 9, 10, 3, 10)]
    return _page("dozen", [recorded(*own, model=name) for *own, name in zip(costs, rights, NAMES, strict=True)])


def _four():
    runs = [recorded(size * JOULES, model=name) for name, size in {"large": 9, "small": 2, "medium": 4}.items()]
    return _page("four", [*runs, recorded(JOULES, model="guess", devices=[ESTIMATE])])


def _benchmarks():
    sizes = {("x", 0): 1, ("x", 1): 3, ("y", 0): 4.01, ("y", 1): 4}
    runs = [on(name, size * JOULES, model=NAMES[model]) for (name, model), size in sizes.items()]
    return _page("benchmarks", runs, electricity_price=0.15)


def _route():
    def category(place):
        return {"category": [MARKUP, LONG_NAME][place % 2]}

    local = recorded([100] * 8, [True, False] * 4, model=MARKUP, end=category)
    write_route(ipw.route(local, recorded([900] * 8, model=LONG_NAME), electricity_price=0.15), "route.html")
    return Path("route.html")


def weight(page, words):
    return int(page.locator(".verdicts p", has_text=words).first.evaluate("p => getComputedStyle(p).fontWeight"))


def overlap(a, b):
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in (("x", "width"), ("y", "height")))


def test_the_first_sentence_names_the_cheapest_and_a_caveat_the_estimated_run(visit, made):
    page = visit(made(_four))
    assert page.inner_text("main p").startswith("small is the cheapest of 3 runs (measured GPU), at 20.0 J per correct")
    assert "The joules of guess are estimated" in page.inner_text(".caveats")
    assert weight(page, "Cannot tell") < weight(page, "large") == weight(page, "is the cheapest")
    assert "another basis: guess" in page.inner_text("#frontier")


def test_each_benchmark_has_its_result_and_a_doubtful_one_is_not_bold(visit, made):
    page = visit(made(_benchmarks))
    first, second = page.locator(".verdict").all_inner_texts()
    assert f"#1: {NAMES[0]} is the cheapest" in first and f"#2: {NAMES[1]} looks the" in second
    assert weight(page, "cannot be told apart") < weight(page, "is the cheapest")


def test_a_gates_verdict_comes_first_and_names_stay_text(visit):
    runs = [recorded(JOULES), recorded(5 * JOULES)]
    page = visit(_page("gate", runs, labels=[MARKUP, "large"], fail_above=1.1).absolute(), PHONE)
    gate, cheapest = page.locator(".verdict").all_inner_texts()
    assert gate == "The gate fails." and cheapest.startswith(f"{MARKUP} is the cheapest")
    assert page.inner_text(".pairs p").startswith(f"large takes 5.0x the joules per correct answer of {MARKUP}")
    assert MARKUP in page.inner_text("#frontier .letters:visible")


@pytest.mark.parametrize(("make", "plot", "names"), [(_dozen, "#frontier", NAMES), (_route, "#route-joules", POLICIES)])
def test_every_point_is_named_clear_of_the_others_at_any_width(visit, made, make, plot, names):
    page = visit(made(make))
    for width in (320, PHONE, 570, 800, DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        labels, dots, frame, key = page.locator(plot).evaluate(
            """figure => {
              const seen = (selector) => [...figure.querySelectorAll(selector)].filter(
                (own) => getComputedStyle(own.closest("[class^=from-]")).display !== "none");
              const dot = ({x1, y1}) => ({x: x1.baseVal.value - 5, y: y1.baseVal.value - 5, width: 10, height: 10});
              const box = ({x, y, width, height}) => ({x, y, width, height});
              return [
                seen(".label").map((label) => [label.textContent, box(label.getBBox())]),
                seen(".thread").map(dot),
                figure.querySelector(".plot").clientWidth,
                seen(".letters > div").map((row) => [...row.children].map((cell) => cell.textContent)),
              ];
            }"""
        )
        assert sorted(dict(key).get(text, text) for text, _ in labels) == sorted(names)
        boxes = [box for _, box in labels]
        assert all(-2 <= box["x"] <= frame - box["width"] + 2 for box in boxes)
        assert not any(itertools.starmap(overlap, [*itertools.combinations(boxes, 2), *itertools.product(boxes, dots)]))


def test_an_interval_that_leaves_the_plot_is_marked(visit, made):
    page = visit(made(_dozen))
    high = page.locator("tr", has_text=NAMES[-1]).first.locator("td").nth(4).inner_text().split(" to ")[1].rstrip(")")
    assert page.locator("#frontier .arrow").count() == 1 and f"{NAMES[-1]} to {high}" in page.inner_text("#frontier")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
@pytest.mark.parametrize("make", [_dozen, _benchmarks, _route])
def test_every_figure_and_name_is_in_view_and_whole(visit, made, make, width):
    page = visit(made(make), width)
    hidden = page.locator("td, .letters dd").evaluate_all(
        """cells => cells.filter((cell) => cell.scrollWidth > cell.clientWidth + 1
             || cell.getBoundingClientRect().right > cell.closest(".card").getBoundingClientRect().right
           ).map((cell) => cell.textContent)"""
    )
    text = page.inner_text("main")
    assert hidden == [] and "…" not in text and LONG_NAME in text and "per query" in text
    assert make is not _route or (MARKUP in page.inner_text("header") and MARKUP in text)


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("make", [_four, _route])
def test_text_has_a_contrast_of_4_5_and_lines_of_3(visit, made, make, scheme):
    check_contrast(visit(made(make)), scheme)


def test_the_routing_page_gives_its_result_and_then_its_policies_before_any_plot(visit, made):
    page = visit(made(_route))
    assert page.inner_text("main p").startswith("The local model answers 50.0% (")
    assert page.locator("#policies:has(~ #route-dollars) dt").all_inner_texts() == POLICIES
    page.locator("#route-joules .term").first.click()
    assert "many more questions" in page.inner_text("#meaning")


def test_print_has_every_pair_name_and_column(visit, made):
    text = "".join(sheets_of(visit(made(_dozen)))).replace(" ", "")
    assert text.count("accuratethan") + text.count("scoresthesame") == 12 * 11 / 2
    assert all(name in text for name in NAMES) and "Frontier" in text and "Anarrowmarks" in text
    text = "".join(sheets_of(visit(made(_route)))).replace(" ", "")
    assert all(text.count(name) >= 4 for name in POLICIES) and "Goes" in text
