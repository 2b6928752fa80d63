"""Who may use the three programs' ports, and what a slow client can hold there."""

import gzip
import json
import re
import resource
import socket
import sys
from base64 import b64encode
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from needrate.store.customers import CustomerStore
from needrate.store.facts import Fact
from support import books
from support.pipeline import TOKEN, Pipeline, address, fetch, says, wait_for

pytestmark = pytest.mark.xdist_group("http")

VISIT = b'{"customer_id": "c-1"}'
RATING = b'{"customer_id": "c-1", "product": "b1", "rating": 5}'
FILES = 256
ANONYMOUS = {"Authorization": None}


@pytest.fixture(scope="module")
def running(servers, tmp_path_factory):
    """Those whose names start with "open" have no token. Each may open only FILES files."""
    limited = ["sh", "-c", f'ulimit -n {FILES}; exec "$@"', "sh"]
    with Pipeline(servers, tmp_path_factory.mktemp("http")) as pipeline:
        pipeline.registry.publish(books.model())
        CustomerStore(pipeline.registry).add({"c-1": [Fact(1, 0, "rating", "b0", "5")]})
        children = {}
        for name, command, *options in [
            ("worker", "serve", "--remember"),
            ("open worker", "serve", "--remember"),
            ("open forgetful worker", "serve", "--group", f"{pipeline.name}.forgetful"),
            ("monitor", "monitor"),
            ("dashboard", "dashboard"),
            ("open dashboard", "dashboard"),
        ]:
            env = {"NEEDRATE_TOKEN": ""} if name.startswith("open") else {}
            children[name] = pipeline.start(
                *options, command=command, env=env, wait_for=None, within=limited
            )
        for name, child in children.items():
            says(child, "http://" if "dashboard" in name else "Assigned partitions")
        yield children


def test_without_a_token_nobody_is_served_a_stored_customer_or_gives_feedback(running):
    for name, path, body in [
        ("open worker", "/predict", VISIT),
        ("open worker", "/feedback", RATING),
        ("open forgetful worker", "/feedback", RATING),
        ("open dashboard", "/answer", b"customer_id=c-1"),
    ]:
        status, text = fetch(running[name], path, body)
        assert (status, "NEEDRATE_TOKEN" in text, "Alibi" in text) == (403, True, False)
    wait_for(lambda: fetch(running["open worker"], "/readyz/stream")[0] == 200)
    assert fetch(running["open dashboard"], "/answer", b"of:age=30")[0] == 200
    assert "you rated The Last Alibi" in fetch(running["worker"], "/predict", VISIT)[1]
    assert "Alibi: rated 5" in fetch(running["dashboard"], "/answer", b"customer_id=c-1")[1]


@pytest.mark.parametrize(
    "origin", ["https://other.example", "null", "", "http://127.0.0.1:1", "http://127.0.0.1"]
)
def test_a_page_of_another_origin_is_refused_even_if_the_browser_adds_the_password(running, origin):
    password = b64encode(f"anyone:{TOKEN}".encode()).decode()
    for name, path, body in [
        ("open forgetful worker", "/predict", b'{"profile": {}}'),
        ("worker", "/feedback", RATING),
        ("monitor", "/metrics", None),
        ("open dashboard", "/standing", None),
        ("dashboard", "/answer", b"customer_id=c-1"),
    ]:
        headers = {"Origin": origin, "Authorization": f"Basic {password}"}
        status, text = fetch(running[name], path, body, headers)
        assert (status, json.loads(text)["error"]) == (403, "ForeignOrigin")


def test_a_proxy_may_rewrite_the_host_but_a_rebound_name_is_refused(running):
    def status(name, headers, body=b"of:age=30"):
        return fetch(running[name], "/answer" if body else "/", body, headers)[0]

    secure = {"Origin": "https://shop.example"}
    for name in "dashboard", "open dashboard":
        assert status(name, {"Origin": address(running[name])}) == 200
        assert status(name, secure | {"Host": "shop.example"}) == 200
        assert status(name, secure | {"X-Forwarded-Host": "shop.example"}) == 200
        assert status(name, secure | {"Sec-Fetch-Site": "same-origin"}) == 200
        assert status(name, secure | {"Host": "shop.example", "Sec-Fetch-Site": "same-site"}) == 403
        assert status(name, {"Sec-Fetch-Site": "cross-site"}, None) == 200  # A link to it.
        assert status(name, {"Host": "localhost:8050"}, None) == 200
    named = {"Host": "other.example:8050"}
    rebound = named | {"Origin": "http://other.example:8050"}
    assert status("open dashboard", rebound) == status("open dashboard", named, None) == 403
    assert status("dashboard", rebound) == status("dashboard", named, None) == 200
    worker, visit = running["open forgetful worker"], b'{"profile": {}}'
    assert [fetch(worker, "/predict", visit, sent)[0] for sent in (named, rebound)] == [200, 403]
    assert fetch(worker, "/metrics", headers=named)[0] == 200


def connect(stack, child, sent=b""):
    port = int(address(child).rpartition(":")[2])
    client = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
    client.setblocking(False)
    with suppress(OSError):
        client.sendall(sent)
    client.settimeout(40)
    return client


def head(path, *more, length=1_000_000):
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Authorization: Bearer {TOKEN}", *more]
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()


ROUTES = {"worker": "/predict", "monitor": "/healthz", "dashboard": "/answer"}


def test_a_request_that_never_ends_is_timed_out(running):
    with ExitStack() as stack:
        silent = [
            connect(stack, running[name], sent)
            for name in ROUTES
            for sent in (b"", b"GET /healthz HTTP/1.1\r\nHost: 127")
        ]
        slow = [connect(stack, running[name], head(ROUTES[name]) + b"{") for name in ROUTES]
        second = connect(stack, running["worker"], b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        assert second.recv(1000).endswith(b"ok\n")
        second.sendall(b"GET /heal")
        assert [client.recv(12)[9:] for client in slow] == [b"408", b"405", b"408"]
        assert {client.recv(1) for client in [*silent, second]} == {b""}


@pytest.mark.parametrize("name", ROUTES)
def test_more_stalled_clients_than_files_leave_probes_and_requests_answered(running, name):
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2 * FILES
    with ExitStack() as stack:
        for number in range(FILES + 20):
            connect(stack, running[name], [b"", b"POST /", head(ROUTES[name])][number % 3])
        assert fetch(running[name], "/healthz", headers=ANONYMOUS, timeout=8) == (200, "ok\n")
        assert fetch(running["worker"], "/predict", VISIT)[0] == 200
    assert "Traceback" not in running[name].output()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    "sent",
    [
        head("/predict") + b" " * 999_999,
        head("/predict", "Content-Encoding: gzip") + gzip.compress(b" " * 999_999)[:-8],
        head("/predict", *[f"Padding-{n}: {'x' * 8000}" for n in range(120)])[:-4],
    ],
    ids=["body", "compressed body", "headers"],
)
def test_stalled_uploads_hold_little_memory(running, sent):
    def mebibytes():
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024

    worker = running["worker"]
    before = mebibytes()
    with ExitStack() as stack:
        for _ in range(FILES + 20):
            connect(stack, worker, sent)
        for _ in range(20):
            assert fetch(worker, "/predict", VISIT)[0] == 200
        assert mebibytes() - before < 80
    padded = VISIT[:-1] + b" " * 200_000 + b"}"
    assert fetch(worker, "/predict", b"[%b]" % b",".join([padded] * 5))[0] == 200
