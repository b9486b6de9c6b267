"""The rules are pure functions: no test here opens a socket."""

import pkgutil

import pytest

from ipw.datasets import _BUILT_IN
from ipw.tools._addresses import checked_url, holds_answers, is_public
from ipw.tools._context import ToolError

NOT_PUBLIC = """127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 240.0.0.1
255.255.255.255 192.0.2.1 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1
64:ff9b::a00:1 2002:a00:1::"""


def test_only_the_open_internet_is_public():
    assert not list(filter(is_public, NOT_PUBLIC.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]))


@pytest.mark.parametrize("url", ["file:///tmp/a", "ftp://a.example/", "/tmp/a", "a.example", "http://", "http://a\nb/"])
def test_only_http_and_https_are_taken(url):
    with pytest.raises(ToolError):
        checked_url(url)


@pytest.mark.parametrize(
    "url",
    [
        "https://hub.example/datasets/gaia-benchmark/GAIA/resolve/main/2023/validation/metadata.parquet",
        "https://viewer.example/rows?dataset=GAIA%252Dbenchmark%2Fgaia",
        "https://hub.example/datasets/someone/GAIA-annotated",
        "https://archive.example/2024/https://hub.example/datasets/google/frames-benchmark",
        "https://hub.example/datasets/openai//x/%2e%2e/gsm8k",
        "https://hub.example/datasets/My-Org/questions",
    ],
)
def test_a_benchmarks_repository_is_known_in_any_spelling(url):
    assert holds_answers(url, ["my-org/Questions"])


@pytest.mark.parametrize("name", sorted(_BUILT_IN.keys() - {"arithmetic"}))
def test_every_benchmark_names_a_repository_that_is_refused(name):
    repository, *_ = pkgutil.resolve_name(_BUILT_IN[name]).answers_at
    assert holds_answers(f"https://hub.example/{repository}/tree/main")
    assert holds_answers(f"https://hub.example/datasets/someone/{repository.partition('/')[2]}-copy")


def test_other_pages_are_not_taken_for_a_repository():
    assert not holds_answers("https://wiki.example/wiki/Gaia_(spacecraft)")
