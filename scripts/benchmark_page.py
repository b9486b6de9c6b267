"""Time how long a large run's page takes to open, beside the page that another checkout makes of the same run.

Usage: python -m scripts.benchmark_page CHECKOUT [QUERIES]

A page is open once a frame with the table's rows has been drawn. The pages are opened in turn.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from tests.support.pages import launch, wordy_run
from tests.support.recorded import recorded

ROUNDS = 11
_CLOCK = """window.opened = new Promise(function look(done) {
  requestAnimationFrame(() => {
    const drawn = document.querySelector(".query");
    setTimeout(() => (drawn ? done(performance.now()) : look(done)));
  });
})"""


def page_by(checkout: Path, run: Path, name: str) -> Path:
    """The page that the code in `checkout` makes."""
    command, variables = [sys.executable, "-m", "ipw", "report", run], os.environ | {"PYTHONPATH": str(checkout)}
    subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
    return (run / "report.html").rename(run / name)


def seconds_to_open(browser: Browser, file: Path) -> float:
    """By the browser's own clock, from the start of the navigation."""
    with contextlib.closing(browser.new_page()) as page:
        page.add_init_script(_CLOCK)
        page.goto(file.as_uri(), timeout=120_000)
        return float(page.evaluate("window.opened")) / 1000


def one_round(browser: Browser, files: list[Path], *, backwards: bool) -> list[float]:
    """Each file's seconds. Rounds change direction, so that neither page gains from its place."""
    seconds = {file: seconds_to_open(browser, file) for file in (files[::-1] if backwards else files)}
    return [seconds[file] for file in files]


def main(other: Path, queries: int) -> None:
    """Print each page's size and time, and the median ratio of the times with its quartiles."""
    chance = np.random.default_rng(0)
    runs = {
        "short texts": recorded(chance.uniform(1, 9, queries), chance.random(queries) < 0.7),
        "long texts": wordy_run(queries),
    }
    checkouts = {"this.html": Path(__file__).parents[1], "other.html": other}
    pages = {texts: [page_by(own, run, name) for name, own in checkouts.items()] for texts, run in runs.items()}
    for name in ("chromium", "firefox"):
        with sync_playwright() as playwright, contextlib.closing(launch(playwright, name)) as browser:
            for texts, files in pages.items():
                # The first round warms the browser up.
                _, *rounds = (one_round(browser, files, backwards=turn % 2 == 1) for turn in range(ROUNDS + 1))
                low, ratio, high = np.percentile([this / that for this, that in rounds], [25, 50, 75])
                this, that = (
                    f"{file.stat().st_size / 1e6:.2f} MB in {seconds:.2f} s"
                    for file, seconds in zip(files, np.median(rounds, axis=0), strict=True)
                )
                spread = f"{ratio:.2f} ({low:.2f} to {high:.2f})"
                print(f"{name} {browser.version}, {texts}: {this}, beside {that}: {spread}", flush=True)


if __name__ == "__main__":
    if not (sys.argv[1:] and Path(sys.argv[1], "ipw").is_dir()):
        sys.exit(__doc__)
    checkout = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(checkout, int(sys.argv[2]) if sys.argv[2:] else 20_000)
