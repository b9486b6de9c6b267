"""ipw study"""

import logging
import shlex
import sys
from typing import Annotated

import typer

from ipw._text import inert
from ipw.cli._options import Metrics
from ipw.errors import IpwError


def command(
    file: Annotated[str, typer.Argument(help="A YAML file with a grid of settings.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the cells; run nothing.")] = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: HOST:PORT or auto.")] = None,
    retry_errors: Annotated[bool, typer.Option("--retry-errors", help="Also ask failed queries again.")] = False,
    output_dir: Annotated[str | None, typer.Option(metavar="DIR", help="Where the study's folder is.")] = None,
    metrics: Metrics = None,
) -> None:
    """Run a grid of settings and compare the cells. Run it again to do what is left.

    \b
    Example:
      ipw study configs/study.yaml
    """
    from ipw.cli._running import progress
    from ipw.report import print_comparison
    from ipw.runs import carry_out, preview, read_plan

    plan = read_plan(file, output_dir)
    if dry_run:
        for placed, steps in preview(plan, ray, retry_errors):
            repeats, asking = placed.cell.config.repeats, sum(step.asks for step in steps)
            if placed.afresh:
                state = f", afresh: {placed.afresh}"
            elif not asking:
                state = ", only to be scored" if steps else ", done"
            else:
                state = f", {asking} of {repeats} passes left" * (asking < repeats)
            print(inert(f"{placed.cell.label}: {placed.found.questions * repeats} queries{state}"))
        return
    try:
        with progress() as display:
            study = carry_out(plan, ray, retry_errors, display, metrics)
    except KeyboardInterrupt:
        logging.getLogger("ipw").info("Interrupted. What finished is kept. To go on: ipw %s", shlex.join(sys.argv[1:]))
        raise
    if study.comparison:
        print_comparison(study.comparison)
        print(inert(f"Results: {study.path}"))
    if study.failures:
        causes = "".join(f"\n{label}: {cause}" for label, cause in study.failures.items())
        raise IpwError(
            f"{len(study.failures)} of {len(plan.cells)} cells failed. Mend them and run this again.{causes}"
        )
