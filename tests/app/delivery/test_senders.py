"""What each kind of receiver gets. Slack's and PagerDuty's stand-ins only record it."""

import hashlib
import hmac
import html
import json
import subprocess
import sys

import pytest

from tests.app.delivery.paging import HOSTILE, QUICK, NativeNode, add_channel, hang, recover
from tests.scripted import ScriptedNode
from tests.serving import Server
from wavewatch.app.delivery.senders.slack import _escaped

pytestmark = pytest.mark.synthetic


class ReplayedNode(ScriptedNode):
    origin = "replayed"


def test_the_webhook_has_the_incident_and_a_signature(tmp_path, receiver):
    url = receiver.url.replace("//", "//ann:p%40ss@")
    with Server(tmp_path, webhook=[url], webhook_secret="hush", timings=QUICK) as server:
        hang(server)
    (post,), (message,) = receiver.posts, receiver.messages
    assert list(message) == ["version", "status", "summary", "url", "incident", "what_to_do"]
    assert (message["version"], message["url"]) == (1, f"{server.url}/incidents/1")
    assert (message["incident"]["origin"], message["incident"]["suspect"]["rank"]) == ("simulated", 2)
    fields = dict(part.split("=") for part in post.headers["Wavewatch-Signature"].split(","))
    assert (
        fields["v1"] == hmac.new(b"hush", f"{fields['t']}.".encode() + post.body, hashlib.sha256).hexdigest()
    )
    assert post.headers["Authorization"] == "Basic YW5uOnBAc3M="


def test_slack_gets_users_text_as_text(plain, receiver):
    add_channel(plain, "chat", kind="slack", url=receiver.url)
    recover(plain, hang(plain, HOSTILE))
    firing, resolved = receiver.messages
    title, sentence, step = (block["text"] for block in firing["blocks"])
    assert (
        title["text"]
        == f"*<{plain.url}/incidents/1|[simulated] wavewatch: incident 1: A rank has not joined the others>*"
    )
    assert (sentence["type"], firing["mrkdwn"]) == ("plain_text", False)
    for text in (sentence["text"], firing["text"]):
        assert "<" not in text and ">" not in text
        assert "<!channel> <@U1> <https://a.invalid|b> &" in html.unescape(text)
    assert (step["type"], step["text"].startswith("What to do: Probe the job")) == ("plain_text", True)
    assert "is resolved: The job went on" in resolved["text"] and len(resolved["blocks"]) == 2
    assert resolved["blocks"][1]["text"]["text"].startswith("[simulated] Its last state was: Job")


@pytest.mark.parametrize("offset", range(5))
def test_slacks_limit_never_cuts_an_escape(offset):
    text = _escaped("x" * offset + "<" * 5000)
    assert len(text) <= 3000
    assert text.endswith("&lt;…")


@pytest.mark.parametrize(
    "kind, start", [(NativeNode, "Job"), (ScriptedNode, "[simulated] Job"), (ReplayedNode, "[replayed] Job")]
)
def test_pagerduty_is_triggered_and_resolved_under_one_key(tmp_path, receiver, kind, start):
    receiver.status = 202
    with Server(tmp_path, pagerduty=["k" * 32], pagerduty_url=receiver.url, timings=QUICK) as server:
        recover(server, hang(server, kind=kind))
    trigger, resolve = receiver.messages
    assert resolve == {"routing_key": "k" * 32, "dedup_key": trigger["dedup_key"], "event_action": "resolve"}
    assert (trigger["event_action"], trigger["routing_key"]) == ("trigger", "k" * 32)
    assert trigger["links"][0]["href"] == f"{server.url}/incidents/1"
    payload = trigger["payload"]
    assert payload["summary"].startswith(f"{start} 4410 has been stalled")
    assert (payload["source"], payload["severity"], payload["group"]) == ("gpu-07", "critical", "4410")


def test_a_test_leaves_nothing_open_in_pagerduty(plain, receiver):
    add_channel(plain, "pager", kind="pagerduty", url=receiver.url, secret="k" * 32)
    assert plain.call("POST", "channels/pager/test").json()["state"] == "delivered"
    assert [message["event_action"] for message in receiver.messages] == ["trigger", "resolve"]
    assert len({message["dedup_key"] for message in receiver.messages}) == 1


@pytest.mark.parametrize("option, form", [("", "plain"), ("&format=html", "html")])
def test_mail_holds_users_text_as_text(plain, smtp, option, form):
    url, mailbox = smtp
    add_channel(plain, "mail", kind="apprise", url=url + option)
    recover(plain, hang(plain, HOSTILE))
    (recipients, firing), (_, resolved) = mailbox
    assert (recipients, firing["Bcc"]) == (["ops@example.com"], None)
    assert firing["Subject"] == "[simulated] wavewatch: incident 1: A rank has not joined the others"
    assert "is resolved" in resolved["Subject"]
    body = firing.get_body(["html", "plain"])
    assert body.get_content_subtype() == form
    shown = body.get_content()
    if form == "html":
        assert "<b>" not in shown and "<!channel" not in shown
        shown = html.unescape(shown).replace("\xa0", " ")
    assert "<!channel> <@U1>" in shown
    assert f"{plain.url}/incidents/1" in shown


def test_a_chat_service_behind_apprise_gets_no_mention(plain, receiver):
    add_channel(plain, "chat", kind="apprise", url=receiver.url.replace("http:", "json:"))
    hang(plain, "@everyone <!channel> <https://a.invalid|b> f<128>")
    body = json.loads(receiver.posts[0].body)["message"]
    assert not any(mark in body for mark in ("@everyone", "<!channel", "<https"))
    assert "f<128>" in body
    assert "@everyone <!channel>" in body.replace("\u200b", "")


def test_apprise_is_imported_only_when_it_is_used():
    code = "import sys, wavewatch.app.delivery.routes; print('apprise' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
