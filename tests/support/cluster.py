"""A real Ray cluster on loopback. As a script, this file is the process that holds it."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile

import psutil


class Cluster:
    """Two nodes of one CPU, and a head that takes no work. Drivers need `env`."""

    def __init__(self):
        # Short, since Ray puts its sockets here.
        self._home = tempfile.TemporaryDirectory(prefix="ray")
        self.env = {
            "RAY_USAGE_STATS_ENABLED": "0",
            # With this, Ray takes loopback for its address instead of looking for a route out.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": self._home.name,
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "1000",
        }
        env = os.environ | self.env
        self._holder = psutil.Popen(
            [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        )
        self.address, *raylets = json.loads(self._holder.stdout.readline())
        self._workers = [psutil.Process(pid) for pid in raylets]

    def kill_busy_worker(self):
        """Lose the node on which a cell's sampler is running, with all its processes."""
        for node in self._workers:
            with contextlib.suppress(psutil.Error):
                if any("ipw.telemetry" in " ".join(child.cmdline()) for child in node.children(recursive=True)):
                    return _kill_tree(node)
        raise AssertionError("no cell is running")

    def close(self):
        _kill_tree(self._holder)
        self._holder.communicate()
        self._home.cleanup()


def _kill_tree(root):
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    import ray._private.node
    import ray.cluster_utils

    # With dashboard and statistics off, this process still asks cloud metadata addresses who hosts it, and
    # tells Ray's makers that statistics are off. It does nothing else here, so it is not started.
    assert ray._private.node.Node.start_api_server
    ray._private.node.Node.start_api_server = lambda *arguments, **options: None

    cluster = ray.cluster_utils.Cluster()
    options = {"node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000, "include_dashboard": False}
    options |= {"no_monitor": True, "include_log_monitor": False, "dashboard_agent_listen_port": 0}
    _, *workers = [cluster.add_node(num_cpus=cpus, **options) for cpus in (0, 1, 1)]
    print(json.dumps([cluster.address, *(node.all_processes["raylet"][0].process.pid for node in workers)]), flush=True)
    sys.stdin.read()
