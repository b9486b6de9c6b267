"""Whether each question gets the same joules alone and in a queue, on a real llama-server with one slot.

python scripts/check_llama_server.py    # llama-server must be on PATH, and the machine otherwise idle
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import ipw
from ipw.models._weights import weights_path
from tests.models.test_servers import serving
from tests.support.files import write_jsonl

THINGS = ["the sea", "a forest", "a city", "the moon", "a river", "a desert", "a garden", "a mountain"]
FORMS = ["Say only the word yes. Is {} a place?", "Describe {} in one sentence.", "Write a long story about {}."]
LIMIT = 0.15


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [{"question": form.format(thing), "answer": "yes"} for thing in THINGS for form in FORMS]
        settings = {"dataset": str(write_jsonl(folder / "questions.jsonl", rows)), "output_dir": name}
        settings |= {"agent": "simple", "temperature": 0, "max_tokens": 250}
        arguments = ["-m", weights_path("local"), "--host", "127.0.0.1", "--port", "{port}", "-c", 2048, "-np", 1]
        # Without a cache of past prompts, the second run does the same work as the first.
        arguments += ["--cache-ram", 0, "--metrics", "--offline"]
        with serving("llama-server", arguments, folder / "log", "/health") as (client, _):
            alone, queued = (ipw.run(base_url=str(client.base_url), concurrency=n, **settings) for n in (1, 4))
            one, four = (run.queries.joules / run.queries.joules.sum() for run in (alone, queued))
            median, p95 = np.percentile(abs(four / one - 1), [50, 95])
            tokens = alone.queries.output_tokens
            print(f"{len(rows)} questions, with replies of {tokens.min()} to {tokens.max()} tokens.")
            print(f"Joules at concurrency 4 against 1, scaled by the totals: median {median:.1%}, p95 {p95:.1%}.")
            print(
                f"Other work found: {alone.summary['other_work'] + queued.summary['other_work'] or 'none'}", flush=True
            )
            verified = subprocess.run(
                [sys.executable, "-m", "ipw", "verify", "--base-url", str(client.base_url)], check=False
            )
    return verified.returncode or 3 * int(median > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
