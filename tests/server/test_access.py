import asyncio
import json

import pytest
from starlette.responses import PlainTextResponse

from ptrue.errors import InputError
from ptrue.server.access import Keys, LoopbackOnly, SameOrigin, check_keys
from ptrue.server.errors import Refusal


def call(*headers, hosts=(), arrived_on="127.0.0.1", keyless=False):
    sent = []

    async def send(message):
        sent.append(message)

    scope = {
        "type": "http",
        "server": (arrived_on, 8000),
        "headers": [(name.encode(), value.encode()) for name, value in headers],
    }
    app = LoopbackOnly(PlainTextResponse("in")) if keyless else PlainTextResponse("in")
    asyncio.run(SameOrigin(app, hosts)(scope, None, send))
    if sent[0]["status"] == 403:
        return json.loads(sent[1]["body"])["error"]["code"]
    return sent[1]["body"].decode()


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost:8000", "localhost.:1", "127.0.0.1:8000", "[::1]:8000"]
)
def test_loopback_names_are_served(host):
    assert call(("host", host)) == "in"
    assert call(("host", host), ("origin", f"http://{host}")) == "in"


@pytest.mark.parametrize(
    "host",
    [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "localhost@other.example",
        "localhost:8000:1",
        "192.0.2.7",
        "0.0.0.0:8000",
        "",
    ],
)
def test_a_foreign_host_is_refused(host):
    assert call(("host", host)) == "foreign_host"


def test_there_must_be_one_host():
    assert call() == "foreign_host"
    assert call(("host", "localhost"), ("host", "other.example")) == "foreign_host"


@pytest.mark.parametrize(
    "origin", ["http://other.example", "null", "http://localhost:3000", "file://localhost:8000", ""]
)
def test_a_foreign_origin_is_refused(origin):
    assert call(("host", "localhost:8000"), ("origin", origin), hosts=["localhost"]) == (
        "foreign_origin"
    )


def test_named_hosts_are_served_directly_or_through_a_proxy():
    hosts = ["Gateway.example:443", "2001:db8::1"]
    assert call(("host", "gateway.example"), hosts=hosts) == "in"
    assert call(("host", "[2001:db8::1]:8000"), hosts=hosts) == "in"
    assert call(("host", "localhost"), ("origin", "https://gateway.example"), hosts=hosts) == "in"
    assert call(("host", "a.gateway.example"), hosts=hosts) == "foreign_host"


def test_the_address_of_arrival_is_served():
    assert call(("host", "192.0.2.7:8000"), arrived_on="192.0.2.7") == "in"


def test_a_url_is_not_a_host():
    with pytest.raises(InputError, match="not a host name"):
        SameOrigin(None, ["https://gateway.example/"])


def test_any_of_the_keys_opens():
    keys = Keys(["first", "second"])
    keys.check("Bearer first")
    keys.check("bearer second")
    for wrong in (None, "", "Bearer", "Bearer firs", "Bearer firsté", "Basic first", "first"):
        with pytest.raises(Refusal) as refusal:
            keys.check(wrong)
        assert refusal.value.status_code == 401


@pytest.mark.parametrize(
    ("api_keys", "review_key"),
    [
        (["s3cret"], "s3cret"),
        (["s3cret x"], "r"),
        ([""], "s3cret"),
        ([], "s3creté"),
        ("s3cret", "r"),
    ],
)
def test_unusable_keys_are_refused_without_being_repeated(api_keys, review_key):
    with pytest.raises(InputError) as error:
        check_keys(api_keys, review_key)
    assert "s3cret" not in str(error.value)


def test_without_keys_only_loopback_is_served():
    assert call(("host", "localhost"), arrived_on="192.0.2.7", keyless=True) == "loopback_only"
    assert call(("host", "localhost"), arrived_on="::ffff:127.0.0.1", keyless=True) == "in"
