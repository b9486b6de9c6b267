"""The embedded engine's process: llama.cpp's server on loopback."""

import os
import threading

import psutil

from ipw._child import Parent


def _threads() -> int:
    """One for each core that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def _unloadable(error: Exception) -> str:
    remedy = "Install xllamacpp again"
    if "DLL load failed" in str(error) or hasattr(error, "winerror"):
        remedy = "Install Microsoft's Visual C++ Redistributable (winget install Microsoft.VCRedist.2015+.x64)"
    return (
        f"The embedded engine's library, xllamacpp, does not load ({error}).\n"
        f"{remedy}, or use a server with --model ollama:NAME or --base-url."
    )


def _serve() -> None:
    parent = Parent()
    request = parent.request()
    # By default a waiting thread spins for milliseconds, which makes a busy machine many times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    try:
        import xllamacpp
    except (ImportError, OSError) as error:
        parent.reply({"refusal": _unloadable(error)})
        return
    gpu = any("GPU" in device["type"].name for device in xllamacpp.get_device_info())
    # Only now: on Windows, a library may never load while another thread waits on standard input.
    parent.when_gone(lambda: os._exit(0))

    params = xllamacpp.CommonParams()
    params.model.path = request["path"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [request["key"]]
    params.n_parallel = request["slots"]
    params.n_ctx = request["context_tokens"] * request["slots"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads = request["threads"] or _threads()
    # A cache of whole past prompts would make each repeat of a question cheaper than the first.
    params.cache_ram_mib = 0
    params.ui = False
    params.offline = True
    params.verbosity = 1
    server = xllamacpp.Server(params)
    parent.reply({"address": server.listening_address, "gpu": gpu, "threads": threads})
    threading.Event().wait()


if __name__ == "__main__":
    _serve()
