import contextlib
import json
import threading

import pandas as pd
import pytest
import yaml

from tests.support.cluster import Cluster
from tests.support.processes import Background, wait_until
from tests.support.server import use_calculator


@pytest.mark.slow
def test_a_study_is_interleaved_survives_a_lost_worker_and_grows(server, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    lost = threading.Event()
    server.script = lambda request: lost.wait(120) and use_calculator(request)
    content = {"base_url": server.url, "max_queries": 3, "repeats": 2, "idle_seconds": 0, "sensors": "estimate"}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(content | {"grid": {"model": ["a", "b"]}}))

    with contextlib.closing(Cluster()) as cluster:
        for name, value in cluster.env.items():
            monkeypatch.setenv(name, value)
        with Background("study", "s.yaml", "--ray", cluster.address) as study:
            wait_until(lambda: server.requests or study.process.poll() is not None, 200)
            assert server.requests, study.finish().stderr
            cluster.kill_busy_worker()
            lost.set()
            ended = study.finish()
        assert ended.returncode == 0, ended.stderr
        assert len(server.warm_ups) == 5
        queries = pd.read_csv(tmp_path / "results/s/queries.csv")
        passes = queries.assign(end=queries.start_unix + queries.seconds).groupby(["repeat", "cell"])
        times = passes.agg(start=("start_unix", "min"), end=("end", "max")).sort_values("start")
        assert [repeat for repeat, _ in times.index] == [0, 0, 1, 1]
        assert (times.start.to_numpy()[1:] > times.end.to_numpy()[:-1]).all()

        # One cell gets a third pass. The other was measured on a machine that has gone, so it needs all three.
        (record,) = tmp_path.glob("results/s/cells/b-*/run.json")
        held = json.loads(record.read_text())
        record.write_text(json.dumps(held | {"hardware": held["hardware"] | {"host": "gone"}}))
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(content | {"repeats": 3, "grid": {"model": ["a", "b"]}}))
        with Background("study", "s.yaml", "--ray", cluster.address) as study:
            ended = study.finish()

    assert ended.returncode == 0, ended.stderr
    queries = pd.read_csv(tmp_path / "results/s/queries.csv")
    assert queries.groupby("cell").correct.sum().to_dict() == {"model=a": 9, "model=b": 9} and len(queries) == 18
    assert len(server.warm_ups) == 9 and len(list(tmp_path.glob("results/s/cells/*"))) == 2
    assert "model=b starts again" in ended.stderr and len(list(tmp_path.glob("results/s/replaced/b-*"))) == 1


def test_an_address_where_no_cluster_answers_is_reported(main, server, tmp_path):
    pytest.importorskip("ray")
    server.close()
    (tmp_path / "s.yaml").write_text("grid: {seed: [1]}")
    ended = main("study", "s.yaml", "--ray", f"127.0.0.1:{server.server_port}")
    assert ended.returncode == 1 and "ray start --head" in ended.stderr
    assert main("study", "s.yaml", "--ray", "local").returncode == 2
