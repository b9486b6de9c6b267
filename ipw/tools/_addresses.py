"""Which addresses a model may fetch. These rules are pure: they look nothing up."""

import ipaddress
import pkgutil
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

import httpx

from ipw._parts import built_in
from ipw.tools._context import ToolError

_PUBLISHED = [
    part.lower() for target in built_in("dataset").values() for part in pkgutil.resolve_name(target).answers_at
]
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Whether an IP address belongs to the open internet."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        carried = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried or ip.is_site_local:
            return bool(carried) and is_public(str(carried))
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def holds_answers(url: str, also: Iterable[str] = ()) -> bool:
    """Whether `url` names a benchmark's repository, or has one of `also` in it."""
    while (plain := unquote(url)) != url:
        url = plain
    url = url.lower().replace("\\", "/")
    forms = f"{url} {posixpath.normpath(url)}"
    # On any host, so that mirrors, viewers and archived copies count, and so does another owner's dataset of that name.
    copies = " ".join(re.findall("datasets?[/=][^/ ]+/([^/ ]+)", forms))
    named = any(part in forms or part.rpartition("/")[2] in copies for part in _PUBLISHED)
    return named or any(part.lower() in forms for part in also)


def checked_url(text: str, refuse: Iterable[str] = ()) -> httpx.URL:
    """`text` as an address that may be looked up."""
    try:
        url = httpx.URL(text.strip()).copy_with(fragment=None)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise ToolError(f"that is not an address: {error}") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ToolError("only addresses that start with http:// or https:// can be fetched")
    if holds_answers(str(url), refuse):
        raise ToolError("that address may hold the benchmark's answers, and is refused")
    return url
