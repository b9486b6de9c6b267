import contextlib
import socket

import httpx
import pydantic
import pytest

from ipw.errors import IpwError, UsageError
from ipw.telemetry._remote import server as serving
from ipw.telemetry._remote.follower import Follower
from ipw.telemetry._remote.link import Link
from ipw.telemetry._remote.wire import About
from tests.support.meter import Meter

TOKEN = "0123456789abcdef-meter"


@pytest.fixture(scope="module")
def guarded():
    with contextlib.closing(Meter("--sensors", "estimate", env={"IPW_METER_TOKEN": f"{TOKEN}\n"})) as started:
        yield started
    assert started.process.returncode == 0
    assert TOKEN not in started.printed


def ask(method, url, token=TOKEN):
    headers = {"Authorization": b"Bearer " + token.encode()} if token else {}
    return httpx.request(method, url, headers=headers, trust_env=False, verify=False)


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN + "x", "tökén"])
def test_a_wrong_token_gets_nothing(guarded, token):
    for path in ("/sensors", "/readings", "/other"):
        reply = ask("GET", guarded.url + path, token)
        assert (reply.status_code, reply.content) == (401, b"")


def test_the_right_token_can_only_read(guarded):
    assert ",cpu," in ask("GET", f"{guarded.url}/readings").json()["rows"]
    assert ask("GET", f"{guarded.url}/readings?start=x").status_code == 400
    assert {ask(method, f"{guarded.url}/readings").status_code for method in ("POST", "PUT", "DELETE")} == {405}


@pytest.mark.parametrize(
    ("token", "said"), [("", "needs a token"), ("not-the-token", "refused the token"), ("two\nlines", "only printable")]
)
def test_a_bad_token_is_reported_before_a_folder_is_made(run, guarded, monkeypatch, tmp_path, token, said):
    monkeypatch.setenv("IPW_METER_TOKEN", token)
    with pytest.raises(UsageError, match=said):
        run(meter=guarded.url)
    assert not (tmp_path / "results").exists()


def test_a_dead_meter_and_a_server_that_is_none_are_reported_before_a_folder_is_made(run, server, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(IpwError, match="Cannot reach the meter"):
            run(meter=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(UsageError, match="but not as a meter"):
        run(meter=server.url)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("gpu-box", "http://gpu-box:8377"),
        (" http://gpu-box/ ", "http://gpu-box:8377"),
        ("gpu-box:80", "http://gpu-box:80"),
        ("https://lab.example/meter/", "https://lab.example/meter"),
        ("[::1]:9", "http://[::1]:9"),
    ],
)
def test_an_address_may_be_short(given, meant):
    assert Link(given).url == meant


@pytest.mark.parametrize("given", ["ftp://a", "a:port", "a:99999", "http://", "a..b", "u:hush@a", "a/?token=hush"])
def test_a_bad_address_is_refused_and_not_repeated(given):
    with pytest.raises(UsageError, match="--meter") as refused:
        Link(given)
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "gpu-box", "localhost.example"])
def test_any_address_but_loopback_needs_a_token(main, monkeypatch, host):
    monkeypatch.setattr(serving, "_listener", lambda *_: pytest.fail("it went on to listen"))
    refused = main("meter", "serve", "--host", host)
    assert refused.returncode == 2
    assert "Set IPW_METER_TOKEN" in refused.stderr


def test_a_port_in_use_is_named(main, guarded):
    refused = main("meter", "serve", "--port", guarded.port)
    assert refused.returncode == 2
    assert "Choose another --host or --port" in refused.stderr


@pytest.mark.slow
def test_what_an_older_client_or_meter_does_not_know_is_sent_apart(meter, sensor, monkeypatch):
    remote = meter("--sensors", sensor("[npu({'watts': lambda: -1}), npu(id='wall', kind='machine')]"))
    about = ask("GET", f"{remote.url}/sensors").json()
    assert [[device["id"] for device in about[key]] for key in ("devices", "machines")] == [["npu0"], ["wall"]]
    with contextlib.closing(Link(remote.url)) as link:
        [note] = Follower(link, "meter1", set()).notes
        assert (note.code, str(note)) == ("sensor_unreadable", f"On meter1: {about['warnings'][0]}")
        del about["machines"], about["warning_records"]
        monkeypatch.setattr(link, "about", lambda: pydantic.TypeAdapter(About).validate_python(about))
        [older] = Follower(link, "meter1", set()).notes
        assert (older.code, str(older)) == ("sensor_warning", str(note))


def test_the_buffer_keeps_the_latest_whole_rows_and_hands_them_out_in_parts():
    buffer, rows = serving.Buffer(600_005), [f"{number:09}\n" for number in range(100_000)]
    assert buffer.read(-100) == buffer.read(7) == (0, 0, False, "")
    for row in rows:
        buffer.add(row)
    place, more, parts = 0, True, []
    while more:
        _, place, more, part = buffer.read(place)
        parts.append(part)
    assert len(parts) == 3
    assert "".join(parts) == "".join(rows[-60_000:])
    assert buffer.read(0)[0] == 400_000
    assert buffer.read(-25)[3] == "".join(rows[-2:])
    assert buffer.read(10**30)[3] == ""
