"""Read `--meter KIND:URL#OPTIONS`, and say which machine such a meter sees."""

import math
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import psutil

from ipw._secrets import address_keys, masked
from ipw.errors import UsageError

# Beside `step` and `verify`. An exporter takes any other name as a label's.
_OPTIONS = {"prometheus": None, "shelly": {"channel"}, "tasmota": {"channel"}, "redfish": set[str]()}
KINDS = tuple(_OPTIONS)
_MOST_STEP_SECONDS = 120


@dataclass(frozen=True, slots=True)
class Address:
    """A meter's kind, its URL in full, and what follows the `#`."""

    kind: str
    url: str
    options: dict[str, str]
    # The longest that it may take to move, if the user says so.
    step_seconds: float | None = None
    verify: bool = True

    @property
    def host(self) -> str:
        """Its name or number, in lower case."""
        return urlsplit(self.url).hostname or ""


def address_of(given: str) -> Address | None:
    """None for the address of `ipw meter serve`. An error never repeats `given`, since it may hold a login."""
    kind, _, rest = given.strip().partition(":")
    kind = kind.lower()
    # A host may well be called prometheus.
    if kind not in KINDS or rest.isdecimal():
        if re.match(r"(?i)https?://", rest):
            raise UsageError(f"--meter knows no such kind of meter. Begin it with one of: {':, '.join(KINDS)}:")
        return None
    url, _, fragment = rest.strip().removeprefix("//").partition("#")
    url = url if "://" in url else f"{'https' if kind == 'redfish' else 'http'}://{url}"
    options = dict(parse_qsl(fragment, keep_blank_values=True))
    named_login = any(re.fullmatch(r"(?i)user(name)?|pass(word)?|token", name) for name in options)
    if "@" in rest or named_login or masked(url) != url or address_keys(url) or ("?" in url and kind != "prometheus"):
        raise UsageError(
            f"--meter {kind}: takes a plain address, which the run stores. "
            f"A login goes in IPW_{kind.upper()}_USER and IPW_{kind.upper()}_PASSWORD."
        )
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        sound = False
    if not sound or re.search(r"\s", url):
        raise UsageError(f"--meter {kind}: is not followed by an address. Write it like {kind}:http://192.168.1.20.")
    step, verify = positive(options, "step", _MOST_STEP_SECONDS), options.pop("verify", "yes") != "no"
    if (known := _OPTIONS[kind]) is not None and options.keys() - known:
        raise UsageError(f"After the #, --meter {kind}: takes only: {', '.join(sorted({'step', 'verify', *known}))}.")
    return Address(kind, url, options, step, verify)


def positive(options: dict[str, str], name: str, most: float) -> float | None:
    """Take a number out of `options`."""
    if name not in options:
        return None
    try:
        value = float(options.pop(name))
    except ValueError:
        value = math.nan
    if not 0 < value <= most:
        raise UsageError(f"In --meter, {name}= takes a number above 0 and up to {most:g}.")
    return value


def hosts_of(addresses: Mapping[str, Address], served: Mapping[str, str | None]) -> dict[str, str | None]:
    """For each exporter, by its name, the first meter on its machine; None is this machine.

    `served` has the same for the hosts of `ipw meter serve`, by their names in the network.
    """
    hosts = dict(served)
    return {
        name: None if _is_here(address.host) else hosts.setdefault(address.host, name)
        for name, address in addresses.items()
        if address.kind == "prometheus"
    }


def _is_here(host: str) -> bool:
    own = {found.address.partition("%")[0] for interface in psutil.net_if_addrs().values() for found in interface}
    return host in {"localhost", socket.gethostname().lower(), *own}


def sees_host(meters: Sequence[str], model_url: str | None) -> bool:
    """Whether one of `meters` is `ipw meter serve`, or is on the host of `model_url`."""
    host = urlsplit(model_url or "").hostname
    return any(address is None or address.host == host for address in map(address_of, meters))
