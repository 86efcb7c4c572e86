"""Setting channels up, by options, the API and the page."""

import io
import logging
import re
import subprocess

import httpx2
import pytest

from tests.app.delivery.paging import QUICK, add_channel, hang, page
from tests.command import WAVEWATCH, wavewatch
from tests.ports import free_port
from tests.serving import Server
from wavewatch.cli.server import _whole

pytestmark = pytest.mark.synthetic
SECRET = "s3cr3tw0rd"


@pytest.fixture
def server_log(caplog):
    """What reaches the root logger, as in a server. caplog itself also listens to those that are cut off."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


def test_a_channel_is_added_tested_and_removed(server, receiver):
    added = add_channel(server, "chat", kind="slack", url=receiver.url)
    assert (added["target"], added["source"]) == (receiver.url.removesuffix("/hook"), "api")
    tested = server.call("POST", "channels/chat/test").json()
    assert (tested["status"], tested["state"], tested["error"]) == ("test", "delivered", None)
    assert "This is a test" in receiver.messages[0]["text"]
    assert server.get("channels/chat")["delivered_at"] == server.now
    assert (
        server.call("PUT", "channels/chat", json={"kind": "webhook", "url": receiver.url}).status_code == 409
    )

    assert server.call("DELETE", "channels/chat").status_code == 204
    assert server.call("POST", "channels/chat/test").status_code == 404
    assert server.items("deliveries", channel="chat") == [tested]
    assert [each["action"] for each in server.items("audit")] == [
        "channel.removed",
        "channel.tested",
        "channel.set",
    ]
    (fixed,) = server.items("channels")
    assert server.call("DELETE", f"channels/{fixed['name']}").status_code == 409


def test_removing_a_channel_ends_its_retries(plain, receiver):
    receiver.status = 500
    add_channel(plain, "hook", kind="webhook", url=receiver.url)
    hang(plain)
    plain.call("DELETE", "channels/hook")
    assert [(d["state"], d["error"]) for d in plain.items("deliveries")] == [
        ("failed", "the channel was removed")
    ]


def test_only_an_admin_sees_or_changes_channels(plain, receiver):
    add_channel(plain, "hook", kind="webhook", url=receiver.url)
    token = plain.token("operator")
    for route in ("GET channels", "GET deliveries", "DELETE channels/hook", "POST channels/hook/test"):
        assert plain.call(*route.split(), token).status_code == 403
    assert (
        plain.call("PUT", "channels/x", token, json={"kind": "slack", "url": receiver.url}).status_code == 403
    )
    assert page(plain, "/channels", token=token).status_code == 403
    for path in ("/channels", "/channels/hook/test", "/channels/hook/remove"):
        assert page(plain, path, "POST", token, data={"kind": "slack"}).status_code == 403
    assert receiver.posts == []


def test_bad_settings_are_refused_without_being_quoted(plain):
    good = f"http://127.0.0.1/{SECRET}"
    for settings in [
        {"kind": "webhook"},
        {"kind": "webhook", "url": f"ftp://127.0.0.1/{SECRET}"},
        {"kind": "webhook", "url": f"http:///{SECRET}"},
        {"kind": "webhook", "url": f"http://127.0.0.1:{SECRET}/"},
        {"kind": "webhook", "url": f"{good}\r\nHost: a"},
        {"kind": "webhook", "url": good, "secret": f"{SECRET}\0x"},
        {"kind": "slack", "url": good, "secret": SECRET},
        {"kind": "pagerduty", "url": good},
        {"kind": "apprise", "url": f"nonsense://{SECRET}"},
        {"kind": "apprise", "url": ""},
        {"kind": SECRET, "url": good},
    ]:
        answer = plain.call("PUT", "channels/x", json=settings)
        assert (answer.status_code, SECRET in answer.text) == (422, False), settings
        answer = page(plain, "/channels", "POST", data=settings | {"name": "x"})
        assert (answer.status_code, SECRET in answer.text) == (422, False), settings
    assert plain.items("channels") == []


def test_secrets_appear_in_no_log_page_or_reply(tmp_path, receiver, server_log):
    receiver.status = 500
    own = receiver.url.split("/")[2]
    urls = [f"http://ann:{SECRET}@{host}/{SECRET}?k={SECRET}" for host in (own, f"127.0.0.1:{free_port()}")]
    settings = dict.fromkeys(("webhook", "slack", "alertmanager"), urls) | {
        "apprise": [url.replace("http:", "json:") for url in urls],
        "pagerduty": [SECRET],
        "pagerduty_url": urls[0],
        "webhook_secret": SECRET,
    }
    with Server(tmp_path, timings=QUICK, **settings) as server:
        seen = [str(add_channel(server, "own", kind="webhook", url=urls[0], secret=SECRET))]
        hang(server)
        channels = server.items("channels")
        seen += [server.call("POST", f"channels/{each['name']}/test").text for each in channels]
        paths = ("/channels", "/metrics", "/api/v1/channels", "/api/v1/deliveries", "/api/v1/audit")
        seen += [page(server, path).raise_for_status().text for path in paths]
    assert sorted(each["error"][:12] for each in channels) == ["cannot reach"] * 4 + ["the receiver"] * 6
    assert "Cannot deliver" in server_log.getvalue()
    assert SECRET not in "".join([*seen, server_log.getvalue(), repr(server.context.settings)])


def test_the_page_adds_tests_and_removes(plain, receiver):
    assert "no alert is sent" in page(plain, "/channels").text
    form = {"name": "hook", "kind": "webhook", "url": receiver.url}
    assert "untested" in page(plain, "/channels", "POST", data=form).text
    assert "hook has accepted the test message" in page(plain, "/channels/hook/test", "POST").text
    assert (receiver.messages[0]["status"], receiver.messages[0]["incident"]) == ("test", None)
    receiver.status = 401
    assert "failed:</strong> the receiver answers 401" in page(plain, "/channels/hook/test", "POST").text
    assert "no alert is sent" in page(plain, "/channels/hook/remove", "POST").text


def test_the_command_takes_each_kind_of_channel(tmp_path, receiver):
    options = [f"--{kind}={receiver.url}" for kind in ("webhook", "slack", "alertmanager", "pagerduty-url")]
    options += [
        "--pagerduty=key",
        "--webhook-secret=hush",
        f"--apprise={receiver.url.replace('http:', 'json:')}",
    ]
    command = [*WAVEWATCH, "server", "--port=0", f"--data={tmp_path}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[^/]+", process.stdout.readline())[0]
            token = wavewatch("token", "create", "--role=admin", f"--data={tmp_path}").stdout.strip()
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(
                base_url=f"{url}/api/v1/", headers=headers, trust_env=False, timeout=60
            ) as api:
                channels = api.get("channels").json()["items"]
                tests = {each["kind"]: api.post(f"channels/{each['name']}/test").json() for each in channels}
        finally:
            process.terminate()
    assert [test["state"] for test in tests.values()] == ["delivered"] * 5
    assert sum("Wavewatch-Signature" in post.headers for post in receiver.posts) == 1


@pytest.mark.parametrize("flag", ["--slack", "--apprise"])
def test_the_command_refuses_a_bad_address_without_quoting_it(tmp_path, flag):
    result = wavewatch("server", "--port=0", f"--data={tmp_path}", flag, f"nonsense://{SECRET}", timeout=60)
    assert (result.returncode, SECRET in result.stderr) == (2, False)
    assert result.stderr.startswith(f"wavewatch: {flag}: ")


def test_commas_in_an_address_do_not_split_it():
    assert _whole(["mailto://h?to=ann", "bob", "json://h", "slip"]) == [
        "mailto://h?to=ann,bob",
        "json://h",
        "slip",
    ]
