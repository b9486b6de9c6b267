"""Where a model is served."""

import contextlib
import ipaddress
import os
import platform
import re
import socket
from typing import Any
from urllib.parse import SplitResult, urlsplit

from ipw.errors import UsageError


def is_loopback(url: str) -> bool:
    """Whether `url` is on this machine, by its look alone."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def api_address(base_url: str) -> str:
    """The address as people paste it, with or without a scheme or /v1, made into the API's root."""
    try:
        parts = urlsplit(base_url.strip() if "://" in base_url else f"http://{base_url.strip()}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("--base-url is not an address. Write it like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise UsageError("--base-url is stored with the run, so it may hold no key or query. Set IPW_API_KEY.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return f"{parts.scheme}://{_quickest_host(parts)}{path}"


def _quickest_host(parts: SplitResult) -> str:
    """Windows tries `localhost` on IPv6 first, and takes 2 s to find that a server listens on IPv4 alone."""
    if platform.system() == "Windows" and (parts.scheme, parts.hostname) == ("http", "localhost"):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", parts.port or 80), timeout=0.2):
            return parts.netloc.lower().replace("localhost", "127.0.0.1")
    return parts.netloc


def ollama_address(host: str | None = None) -> str:
    """`host`, or OLLAMA_HOST, as Ollama reads it."""
    host = (host or os.environ.get("OLLAMA_HOST", "")).strip().rstrip("/") or "127.0.0.1"
    if "://" in host:
        return host
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"


def address_of(model: Any) -> str:
    """The server that the model was given, or nothing for a provider's own."""
    if is_ollama(model) and not model.api_key:
        return ollama_address(model.host)
    given = (getattr(model, "client_params", None) or {}).get("base_url") or getattr(model, "base_url", None)
    return str(given or getattr(getattr(model, "client", None), "base_url", ""))


def is_ollama(model: Any) -> bool:
    """Agno's class for Ollama's own API has `host` and `options` in place of the usual fields."""
    return hasattr(model, "host") and hasattr(model, "options")
