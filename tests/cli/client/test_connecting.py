"""The saved login, and servers that are not what the user meant."""

import socket
import stat
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.cli.certificates import Authority
from wavewatch.cli.client.saved import login_file
from wavewatch.cli.tls import server_context

pytestmark = pytest.mark.synthetic
EMPTY = b'{"items": [], "next": null}'


def http(status, body=b"", headers=""):
    return f"HTTP/1.0 {status} Reason\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


@contextmanager
def stand_in(*answers, tls=None):
    """Sends these bytes in turn, and the last from then on. `tokens` has what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.tokens.append(self.headers["Authorization"])
            self.wfile.write(answers[min(len(server.tokens), len(answers)) - 1])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tokens, server.url = [], f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_login_and_logout(plain, client):
    token = plain.token("viewer")
    result = client("login", plain.url + "/", typed=token + "\n")
    assert result.status == 0 and token not in result.out + result.err
    assert stat.S_IMODE(login_file().stat().st_mode) == 0o600
    assert client("incidents")[::2] == client("incidents", "--server", plain.url + "/api/v1")[::2] == (0, "")

    assert "Nothing was saved" in client("login", typed="ww_wrong").err
    assert client("incidents").status == 0
    login_file().chmod(0o644)
    assert "chmod 600" in client("incidents").err
    assert client("login", typed=token).status == 0
    assert stat.S_IMODE(login_file().stat().st_mode) == 0o600

    assert client("logout").status == client("logout").status == 0
    assert list(login_file().parent.iterdir()) == []
    assert "no server is set" in client("incidents").err


def test_diagnose_stores_with_the_saved_login_only_on_its_server(plain, client, tmp_path):
    log = tmp_path / "dmesg"
    log.write_text("NVRM: Xid (PCI:0000:5d:00): 79, pid=1, name=python, GPU has fallen off the bus.\n")
    assert "there is no token" in client("diagnose", log, "--server", plain.url).err
    client("login", plain.url, typed=plain.token("operator"))
    assert client("diagnose", log)[::2] == (0, "")
    assert "goes to no other server" in client("diagnose", log, "--server", plain.url + "/other").err
    assert client("diagnose", log, "--server", plain.url)[::2] == (0, f"Stored at {plain.url}/captures/1\n")


@pytest.mark.parametrize("command", ["token", "user"])
def test_a_command_that_makes_a_database_says_so_once(client, tmp_path, command):
    first, second = (client(command, "list", "--data", tmp_path / "mistyped") for _ in range(2))
    assert (f"made a new database in {tmp_path / 'mistyped'}" in first.err, second.err) == (True, "")


def test_the_saved_token_goes_to_no_other_server(plain, client, monkeypatch):
    client("login", plain.url, typed=plain.admin)
    with stand_in(http(200, EMPTY)) as other:
        for url in (other.url, plain.url + "/other", plain.url.replace("http:", "https:")):
            assert f"The saved one is for {plain.url}" in client("incidents", "--server", url).err
        monkeypatch.setenv("WAVEWATCH_SERVER", other.url)
        assert client("incidents").status == client("login").status == 2
        assert client("incidents", "--token", "ww_its-own").status == 0
        assert other.tokens == ["Bearer ww_its-own"]


def test_a_redirect_is_not_followed(client):
    with (
        stand_in(http(200, EMPTY)) as target,
        stand_in(http(307, headers=f"Location: {target.url}\r\n")) as first,
    ):
        assert f"redirects to {target.url}" in client("status", "--server", first.url, "--token", "t").err
        assert target.tokens == []


def test_a_damaged_login_can_be_replaced(plain, client):
    client("login", plain.url, typed=plain.admin)
    login_file().write_bytes(b"\xff{")
    assert "is damaged. Run `wavewatch login` again" in client("status").err
    assert client("login", plain.url, typed=plain.admin).status == client("status").status == 0


def test_on_the_servers_machine_the_error_has_the_command(client, tmp_path):
    assert client("status").err.endswith("run: wavewatch login URL\n")
    data = tmp_path / "share/wavewatch"
    for folder, flag in ((data, ""), (data / "demo", f" --data {data}/demo")):
        folder.mkdir(parents=True)
        (folder / "wavewatch.db").touch()
        command = f"wavewatch token create --role operator{flag} | wavewatch login http://127.0.0.1:8470\n"
        assert client("status").err.endswith(command)


def test_a_wrong_token_is_named_by_its_source(plain, client, monkeypatch):
    monkeypatch.setenv("WAVEWATCH_SERVER", plain.url)
    monkeypatch.setenv("WAVEWATCH_TOKEN", plain.token("agent"))
    assert "the token's is agent. The token is from WAVEWATCH_TOKEN" in client("status").err
    assert "unknown, or has expired. The token is from --token" in client("status", "--token", "ww_hush").err
    for token in ("ww_hush\r\nX: y", "ww_hush\u00e9"):
        result = client("status", "--token", token)
        assert result.status == 2 and "that is no token" in result.err and "hush" not in result.err


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:1",
        "ftp://127.0.0.1",
        "http://u:hush@127.0.0.1",
        "http://127.0.0.1:hush",
        "http://[",
        "http://",
    ],
)
def test_a_bad_address(client, url):
    result = client("status", "--server", url, "--token", "t")
    assert result.status == 2 and "must look like http://HOST:8470" in result.err and "hush" not in result.err


def test_no_server_listens(client):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        result = client("wait", "4410", "--server", url, "--token", "t")
    assert result.status == 2 and result.err.startswith(f"wavewatch: cannot reach {url}: Connection refused.")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (http(200, b"<html>"), "does not answer as a wavewatch server does: its answer is not JSON"),
        (http(200, b'{"status": "ok"}'), "does not answer as a wavewatch server does"),
        (http(200, b'{"items": [{"id": []}], "next": null}'), "does not answer as a wavewatch server does"),
        (http(200, b'{"items": [], "next": "1"}'), "its list has no end"),
        (http(404, b"Not Found"), "does not answer as a wavewatch server does: it answers 404"),
        (http(502, b"<html>"), "answers 502"),
        (http(200, EMPTY)[:-5], "broke off its answer"),
        (http(409, b'{"error": {"code": "c", "message": "\\u001b[2J"}}'), r"\x1b[2J"),
        (b"SSH-2.0-OpenSSH\r\n", "it does not speak HTTP"),
        (b"", "closed the connection with no answer"),
    ],
)
def test_another_kind_of_server(client, answer, words):
    with stand_in(answer) as server:
        result = client("incidents", "--server", server.url, "--token", "t")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert words in result.err


def test_a_busy_server_is_asked_again(client):
    with stand_in(http(503, headers="Retry-After: 0\r\n"), http(200, EMPTY)) as server:
        assert client("incidents", "--server", server.url, "--token", "t").status == 0


def test_a_server_that_ignores_filters_is_refused(client):
    with stand_in(http(200, EMPTY)) as server:
        result = client("incidents", "--user", "ann", "--server", server.url, "--token", "t")
    assert result.status == 2 and "too old for these filters" in result.err


def test_tls(plain, client, tmp_path, monkeypatch):
    authority, stranger = Authority(tmp_path / "own"), Authority(tmp_path / "other")
    with stand_in(http(200, EMPTY), tls=server_context(*authority.issue("127.0.0.1"))) as server:
        assert "give that with --ca-file" in client("login", server.url, typed="t").err
        assert "not trusted" in client("login", server.url, "--ca-file", stranger.file, typed="t").err
        assert "use https://" in client("login", server.url.replace("https", "http"), typed="t").err
        assert server.tokens == []
        monkeypatch.chdir(authority.file.parent)
        assert client("login", server.url, "--ca-file", "ca.pem", typed="t").status == 0
        monkeypatch.chdir(tmp_path)
        assert client("incidents", "--ca-file", stranger.file).status == 2
        assert client("incidents").status == 0
    assert "use http://" in client("login", plain.url.replace("http", "https"), typed="t").err
