"""The real commands: TLS on both sides, users and tokens, and secrets in no output."""

import io
import os
import re
import socket
import ssl
import sys
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from tests.app.access.test_routes import KNOWN
from tests.app.accounts.conftest import cheap_hashes, only_loopback, plain
from tests.app.accounts.people import PASSWORD, browser, rights, role_of, signed_in, try_password
from tests.app.work.processes import Process
from tests.cli.certificates import Authority
from tests.command import WAVEWATCH, wavewatch
from wavewatch.agents.uplink import Connection, Unreachable
from wavewatch.app.access.tables import users
from wavewatch.cli import tls
from wavewatch.cli.main import main

__all__ = ["cheap_hashes", "only_loopback", "plain"]  # fixtures

pytestmark = pytest.mark.synthetic
SIMULATED = ("--backend", "simulated", "--nodes", 1, "--interval", 0.5)
XID = "[ 12.5] NVRM: Xid (PCI:0000:91:00): 79, pid=1, GPU has fallen off the bus.\n"


@contextmanager
def running(folder, *words, **options):
    process = Process([*WAVEWATCH, *words, "--data", folder], folder / f"{words[0]}.log", **options)
    try:
        yield process
    finally:
        process.end()


def printed_address(process):
    return process.until(lambda: re.search(r"at ((https?://\S+)/sign-in\S*)\n", process.log)).groups()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs it in this process, on the data of `plain`. Gives the status and all output."""
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)

    def run(*words, typed=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        status = main([*map(str, words), "--data", str(tmp_path)])
        return status, "".join(capsys.readouterr())

    return run


def test_users_and_tokens_from_the_command_line(plain, command):
    assert command("user", "add", "Ann", "--role", "viewer", typed=f"{PASSWORD}\n") == (0, "")
    ann = signed_in(plain)
    assert (command("user", "role", "ann", "--role", "admin"), role_of(ann)) == ((0, ""), "admin")
    assert command("user", "list")[1].split()[3:] == ["admin", "password", "ann"]
    assert command("user", "password", "ann") == (2, "wavewatch: a password has 12 to 1,000 characters\n")
    command("user", "password", "ann", typed=" with spaces around ")
    assert role_of(signed_in(plain, password=" with spaces around ")) == "admin"
    assert [command("user", "remove", "ann")[0] for _ in range(2)] == [0, 2]

    token = command("token", "create", "--role", "viewer", "--name", "grafana")[1].strip()
    number, *rest = command("token", "list")[1].splitlines()[-1].split()
    assert (rest, plain.call("GET", "nodes", token).status_code) == (["viewer", "never", "grafana"], 200)
    assert token not in command("token", "revoke", token)[1]
    assert (command("token", "revoke", number), plain.call("GET", "nodes", token).status_code) == (
        (0, ""),
        401,
    )


def test_owners_from_the_command_line(plain, command):
    both = ("--owner", "ann", "--owner", "account:vision")
    token = command("token", "create", "--role", "viewer", *both)[1].strip()
    command("user", "add", "ann", "--role", "viewer", *both, typed=PASSWORD)
    sessions = signed_in(plain, token=token), signed_in(plain)
    assert command("user", "list")[1].endswith("ann  (limited to account:vision user:ann)\n")
    assert command("token", "list")[1].endswith("user:ann; last used 2027-01-15 08:00:00 UTC)\n")
    for words, message in {
        ("token", "create", "--role", "viewer", "--owner", ""): "the list of owners is empty",
        ("token", "create", "--role", "agent", *both): "an agent cannot be limited",
        ("token", "owners", 2): "needs --owner or --everyone",
        ("token", "revoke", 2, *both): "takes neither",
        ("user", "add", "bob", "--role", "admin", *both): "an admin cannot be limited",
        ("user", "role", "ann", "--role", "admin"): "an admin cannot be limited",
    }.items():
        status, output = command(*words)
        assert (status, message in output) == (2, True), output
    assert [rights(each) for each in sessions] == [("viewer", ["account:vision", "user:ann"])] * 2
    for flag, owners in (("--owner=bob", ["user:bob"]), ("--everyone", None)):
        assert command("token", "owners", 2, flag) == command("user", "owners", "ann", flag) == (0, "")
        assert [rights(each) for each in sessions] == [("viewer", owners)] * 2


def test_wrong_settings_are_named(tmp_path, command):
    authority = Authority(tmp_path / "ca")
    (cert, key), (locked_cert, locked_key) = (
        authority.issue("a.invalid"),
        authority.issue("b.invalid", b"pass"),
    )
    server, agent = ("server", "--port", 0), ("agent", "--token", "t", "--server")
    sso = (*server, "--oidc-client-id", "w", "--oidc-viewer", "*")
    for words, message in {
        (*server, "--tls-key", key): "--tls-key needs --tls-cert",
        (*server, "--tls-cert", cert, "--tls-key", tmp_path / "none"): "--tls-key: cannot read",
        (*server, "--tls-cert", locked_cert, "--tls-key", key): "are no certificate and its key",
        ("up", "--tls-cert", locked_cert, "--tls-key", locked_key): "has a passphrase",
        (*agent, "http://127.0.0.1:1", "--ca-file", authority.file): "starts with https://",
        (*agent, "https://127.0.0.1:1", "--ca-file", key): "--ca-file holds no certificate",
        ("user", "list", "--database-url", "postgresql://u:hush/w"): "--database-url: it is postgresql://",
        ("user", "list", "--database-url", "postgresql://u:p@hush@db.invalid/w"): "--database-url: it is",
        (*server, "--oidc-limited-viewer", "*"): "single sign-on needs --oidc-issuer",
        sso: "single sign-on needs --oidc-issuer",
        (
            *sso,
            "--oidc-issuer",
            "http://idp.invalid",
        ): "--oidc-issuer: a provider on another machine needs https",
        (*server, "--public-url", "wavewatch.invalid"): "--public-url: an address starts with",
        ("demo", "--port", 0, "--public-url", "wavewatch.invalid"): "--public-url: an address starts with",
        ("db", "upgrade", "--database-url", "postgresql://u:hush/w"): "--database-url: it is postgresql://",
    }.items():
        status, output = command(*words)
        assert (status, message in output, "hush" in output) == (2, True, False), output


def test_up_with_a_certificate_for_another_name(tmp_path, command):
    authority = Authority(tmp_path / "ca")
    cert, key = authority.issue("wavewatch.invalid")
    with running(tmp_path, "up", "--port", 0, "--tls-cert", cert, "--tls-key", key, *SIMULATED) as up:
        link, url = printed_address(up)
        admin = browser(SimpleNamespace(url=url))
        assert re.match(r"__Host-wavewatch_\d+=.*; Secure", admin.get(link).headers["set-cookie"])
        up.until(lambda: admin.get("/api/v1/gpus").json()["items"])

        tls.trust_authority(authority.file, url)
        with pytest.raises(Unreachable, match="mismatch"):
            Connection(url).call("/healthz", "")
        tls.trust_own_server(authority.issue("sibling.invalid")[0])
        with pytest.raises(Unreachable, match="certificate verify failed"):
            Connection(url).call("/healthz", "")


def test_tls_on_both_sides_and_no_secret_in_any_log_page_or_reply(tmp_path, plain, receiver):
    authority = Authority(tmp_path / "ca")
    cert, key = authority.issue("127.0.0.1")
    assert (
        wavewatch("user", "add", "ann", "--role", "admin", "--data", tmp_path, input=PASSWORD).returncode == 0
    )
    with plain.context.database.read() as db:
        stored = db.scalar(select(users.c.password_hash))
    assert stored.startswith("$argon2id$v=19$m=65536,t=3,")
    settings = {
        "WAVEWATCH_WEBHOOK": receiver.url.replace("//", "//user:hush-login@") + "/hush-path?key=hush-query",
        "WAVEWATCH_WEBHOOK_SECRET": "hush-signature",
        "WAVEWATCH_PAGERDUTY": "hush-routing",
        "WAVEWATCH_PAGERDUTY_URL": receiver.url,
        "WAVEWATCH_OIDC_CLIENT_SECRET": "hush-client",
    }
    receiver.status, fleet, operator = 500, plain.token("agent"), plain.token("operator")
    (tmp_path / "dmesg").write_text(XID)
    with running(
        tmp_path, "server", "--port", 0, "--tls-cert", cert, "--tls-key", key, env=os.environ | settings
    ) as server:
        link, url = printed_address(server)
        assert link == f"{url}/sign-in"  # there is an admin, so no code
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.load_verify_locations(authority.file)
        ann = browser(SimpleNamespace(url=url), verify=trusting)
        ann.post("/sign-in", data={"name": "ann", "password": PASSWORD})
        with running(
            tmp_path, "agent", "--server", url, "--token", fleet, "--ca-file", authority.file, *SIMULATED
        ) as agent:
            agent.until(lambda: ann.get("/api/v1/gpus").json()["items"])
        store = ("diagnose", tmp_path / "dmesg", "--server", url, "--token", operator)
        distrusted, trusted = (
            wavewatch(*store),
            wavewatch(*store, "--ca-file", authority.file, "--name", "a & b"),
        )
        assert (distrusted.returncode, "certificate verify failed" in distrusted.stderr) == (2, True)
        assert (trusted.returncode, f"Stored at {url}/captures/1" in trusted.stderr) == (0, True)
        assert ann.get("/api/v1/captures/1").json()["name"] == "a & b"

        made = ann.post("/api/v1/tokens", json={"name": "made", "role": "viewer"}).json()["token"]
        try_password(SimpleNamespace(url=url), "hush-password-as-name")  # only its own form shows it again
        answers = [*slips(ann, receiver), try_password(SimpleNamespace(url=url), made)]
        for path in (path for method, path, _ in KNOWN if method == "GET"):
            answers.append(
                ann.get(path.replace("channels/{}", "channels/own").replace("{}", "1") + "?wait_s=0")
            )
        answers += [
            ann.get(f"{at}/tokens?kind={kind}") for at in ("", "/api/v1") for kind in ("node", "browser")
        ]
        endless_headers_are_cut_off(url, trusting)
        assert role_of(ann) == "admin" and receiver.posts
    said = [
        server.log,
        agent.log,
        distrusted.stderr,
        trusted.stderr,
        *(f"{each.headers}{each.text}" for each in answers),
    ]
    secrets = ("hush", PASSWORD, stored, "$argon2", fleet, operator, made, *ann.cookies.values())
    assert [(secret, text[:300]) for text in said for secret in secrets if secret in text] == []
    assert [
        text[:300] for text in said if re.search(r"ww_[\w-]{43}|[0-9a-f]{64}", text)
    ] == []  # nor a digest
    on_disk = b"".join(each.read_bytes() for each in tmp_path.glob("wavewatch.db*"))
    assert [
        each
        for each in (PASSWORD, "hush-password", fleet, made, *ann.cookies.values())
        if each.encode() in on_disk
    ] == []


def slips(admin, receiver):
    """Requests that carry a secret, and mostly go wrong."""
    channel = {"kind": "webhook", "url": f"{receiver.url}/hush-own", "secret": "hush-own"}
    yield admin.put("/api/v1/channels/own", json=channel).raise_for_status()
    yield admin.put("/api/v1/channels/bad", json=channel | {"url": "hush://"})
    yield admin.post("/channels", data=channel | {"name": "No Name"})
    for each in admin.get("/api/v1/channels").json()["items"]:
        yield admin.post(f"/api/v1/channels/{each['name']}/test")
    for password in ("hush", ["hush-in-a-list"]):
        yield admin.post("/api/v1/users", json={"name": "bob", "role": "viewer", "password": password})
    yield admin.post("/users", data={"name": "ann", "role": "viewer", "password": "hush-taken-name"})
    yield admin.post("/account", data={"present": "hush-a", "new": "hush-b", "again": "hush-c"})
    yield admin.post("/sign-in", data={"token": "ww_hush"})
    yield admin.get("/api/v1/nodes", headers={"Authorization": "Bearer ww_hush"})


def endless_headers_are_cut_off(url, trusting):
    with (
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 60) as raw,
        trusting.wrap_socket(raw, server_hostname="127.0.0.1") as line,
    ):
        line.sendall(b"GET /healthz HTTP/1.1\r\nLong: ".ljust(64 * 2**10 + 1, b"x"))
        assert line.recv(1000).endswith(b"The headers are larger than 64 KiB.")


def test_a_server_without_users_or_sso_loads_neither_library(tmp_path):
    with running(
        tmp_path, "server", "--port", 0, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ) as server:
        link, url = printed_address(server)
        client = browser(SimpleNamespace(url=url))
        assert [client.get(path).status_code for path in ("/sign-in", "/sign-in/sso", link)] == [
            200,
            404,
            303,
        ]
    assert "| sqlalchemy" in re.sub(" +", " ", server.log) and not re.search("authlib|argon2", server.log)


@pytest.mark.parametrize("headers", [{"Host": "wavewatch.invalid"}, {"X-Forwarded-Proto": "https"}])
def test_cookies_are_secure_behind_a_proxy(plain, headers):
    plain.context.settings = replace(plain.context.settings, public_url="https://wavewatch.invalid")
    cookie = (
        browser(plain).post("/sign-in", data={"token": plain.admin}, headers=headers).headers["set-cookie"]
    )
    assert re.match(r"__Host-wavewatch.*; HttpOnly; .*; Secure", cookie)
    again = headers | {"Cookie": cookie.partition(";")[0]}
    assert browser(plain).get("/users", headers=again).status_code == 200
