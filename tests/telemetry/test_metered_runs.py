import itertools
import time

import numpy as np
import pytest

from tests.support.server import use_calculator


def slowly(request):
    time.sleep(0.3)
    return use_calculator(request)


@pytest.mark.slow
@pytest.mark.parametrize("has_counter", [True, False])
def test_a_steady_gpu_gives_its_watts_times_the_seconds(run, server, simulated_gpu, has_counter):
    simulated_gpu(watts=200, has_counter=has_counter)
    server.script = slowly
    results = run(sensors="nvml,estimate", max_queries=5)
    queries, books = results.queries, results.summary["books"]
    assert queries.gpu_joules.sum() == pytest.approx(200 * queries.seconds.sum(), rel=0.01)
    np.testing.assert_allclose(queries.lm_joules + queries.tool_joules + queries.overhead_joules, queries.joules)
    np.testing.assert_allclose(queries.gpu_joules + queries.cpu_joules, queries.joules)
    assert queries.joules.sum() + books["between_joules"] == pytest.approx(books["seen_joules"])
    assert set(queries.energy_source) == {"mixed"}


@pytest.mark.slow
def test_a_counter_reset_among_overlapping_queries_costs_no_joules_and_is_reported(run, server, simulated_gpu):
    gpu, calls = simulated_gpu(watts=200), itertools.count()

    def resetting(request):
        if next(calls) == 10:
            gpu.reset_counter()
        return slowly(request)

    server.script = resetting
    results = run(sensors="nvml", max_queries=16, concurrency=8)
    assert results.queries.joules.sum() == pytest.approx(200 * results.summary["seconds"], rel=0.03)
    assert "shared" in set(results.spans.attribution)
    assert results.queries.energy_note.str.contains("bridged").any()
    assert "gpu0 has a counter that fell" in " ".join(results.summary["warnings"])
