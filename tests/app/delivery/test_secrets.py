"""Channels' secrets are encrypted, a lost key loses only those, and editing a channel loses nothing."""

import hashlib
import hmac
import lzma
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from tests.app.delivery.paging import QUICK, add_channel, hang, page
from tests.needs import ROOT
from tests.serving import START, Server
from wavewatch.app.core.settings import InvalidSetting, Settings
from wavewatch.app.delivery.matching import Recipient
from wavewatch.app.delivery.outbox import queue
from wavewatch.app.upkeep import backup
from wavewatch.app.work.broker import queue_name

pytestmark = pytest.mark.synthetic
SECRET, KEY, OTHER_KEY = "s3cr3tw0rd", "k" * 32, "o" * 32


def holders(folder):
    return [
        each.name for each in folder.rglob("*") if each.is_file() and SECRET.encode() in each.read_bytes()
    ]


def add_hook(server, receiver):
    return add_channel(server, "hook", kind="webhook", url=f"{receiver.url}/{SECRET}", secret=SECRET)


def is_signed(post, secret=SECRET):
    fields = dict(part.split("=") for part in post.headers["Wavewatch-Signature"].split(","))
    body = fields["t"].encode() + b"." + post.body
    return fields["v1"] == hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


def tried(server):
    return server.call("POST", "channels/hook/test").json()["state"]


def quietly(*_):
    pass


@pytest.fixture
def shared(postgres):
    return postgres.create_database(f"test_{uuid.uuid4().hex}")


def test_neither_the_database_nor_a_backup_holds_a_secret(plain, receiver, tmp_path, tmp_path_factory):
    receiver.status = 500
    assert add_hook(plain, receiver)["secrets"] == "encrypted"
    hang(plain)
    elsewhere = tmp_path_factory.mktemp("backups")
    backup.back_up(plain.context.settings, elsewhere / "copy.db", quietly)
    key = tmp_path / "secret.key"
    assert (holders(tmp_path), holders(elsewhere), key.stat().st_mode & 0o777) == ([], [], 0o600)
    assert key.read_bytes().strip() not in (elsewhere / "copy.db").read_bytes()
    assert (receiver.posts[0].path, is_signed(receiver.posts[0])) == (f"/hook/{SECRET}", True)


def test_a_database_of_the_first_release_is_encrypted_and_its_channels_deliver(tmp_path, receiver):
    file = tmp_path / "wavewatch.db"
    file.write_bytes(lzma.decompress((ROOT / "tests/releases/0.1.0/wavewatch.db.xz").read_bytes()))
    with closing(sqlite3.connect(file)) as db, db:  # the rows as that release wrote them
        db.execute("PRAGMA secure_delete=OFF")
        rows = [
            ("hook", f"{receiver.url}/{SECRET}"),
            *((f"old-{n}", f"{receiver.url}/{SECRET * 390}") for n in range(40)),
        ]
        db.executemany("INSERT INTO channels VALUES (?, 'webhook', ?, ?)", [(*row, SECRET) for row in rows])
        db.execute("DELETE FROM channels WHERE name != 'hook'")  # they stay behind in free pages
    assert file.read_bytes().count(SECRET.encode()) > 100
    with Server(tmp_path, now=START + 5000) as server:
        assert (holders(tmp_path), server.get("channels/hook")["secrets"]) == ([], "encrypted")
        server.call("PATCH", "channels/hook", json={"match": {"severity": ["warning"]}}).raise_for_status()
        server.call("POST", "incidents/5/resolution", json={"note": "done"}).raise_for_status()
        server.work()
    assert [(each["status"], each["incident"]["id"]) for each in receiver.messages] == [("resolved", 5)]
    assert (receiver.posts[0].path, is_signed(receiver.posts[0])) == (f"/hook/{SECRET}", True)


@pytest.mark.parametrize("mending", ["the key", "the form"])
def test_with_a_lost_key_alerts_wait_until_it_is_mended(tmp_path, receiver, mending):
    with Server(tmp_path) as server:
        add_hook(server, receiver)
    key = tmp_path / "secret.key"
    text = key.read_text()
    key.write_text(OTHER_KEY) if mending == "the key" else key.unlink()
    with Server(tmp_path, timings=QUICK) as server:
        hang(server)
        server.now += 3 * 86_400
        server.work()
        assert (server.get("channels/hook")["secrets"], receiver.posts) == ("key-missing", [])
        assert "Put secret.key back" in page(server, "/channels").text
        assert 'key_missing{channel="hook",kind="webhook"} 1' in page(server, "/metrics").text
        server.call("PATCH", "channels/hook", json={"match": {"severity": ["critical"]}}).raise_for_status()
        if mending == "the key":
            key.write_text(text)
        else:
            form = {"name": "hook", "kind": "webhook", "url": receiver.url}
            assert page(server, "/channels", "POST", data=form).status_code == 409
            page(server, "/channels", "POST", data=form | {"secret": SECRET}).raise_for_status()
        server.now += 10
        server.work()
        assert (receiver.messages[0]["incident"]["id"], is_signed(receiver.posts[0])) == (1, True)
        assert server.get("channels/hook")["error"] is None


def test_a_key_is_changed_by_giving_both_once(tmp_path, receiver):
    with Server(tmp_path) as server:
        add_hook(server, receiver)
    backup.upgrade(Settings(data=tmp_path, secret_key=(KEY,)))
    (tmp_path / "secret.key").unlink()
    backup.upgrade(Settings(data=tmp_path, secret_key=(OTHER_KEY, KEY)))
    with Server(tmp_path, secret_key=[OTHER_KEY]) as server:
        assert tried(server) == "delivered"
    with pytest.raises(InvalidSetting, match="32 characters"):
        Settings(data=tmp_path, secret_key=("short",))


def test_servers_on_postgresql_alert_with_no_key_and_encrypt_once_they_have_one(tmp_path, shared, receiver):
    with Server(tmp_path / "a", database_url=shared) as a, Server(tmp_path / "b", database_url=shared) as b:
        assert (add_hook(a, receiver)["secrets"], tried(b)) == ("unencrypted", "delivered")
        assert "are not encrypted" in page(b, "/channels").text
        with a.context.database.write() as db:
            db.exec_driver_sql("ANALYZE channels")
        with Server(tmp_path / "c", database_url=shared, secret_key=[KEY]) as c:
            with c.context.database.read() as db:
                db.exec_driver_sql("CHECKPOINT")
                ask = "SELECT current_setting('data_directory') || '/' || pg_relation_filepath('channels')"
                table = Path(db.exec_driver_sql(ask).scalar()).read_bytes()
                statistics = db.exec_driver_sql("SELECT s::text FROM pg_stats s WHERE tablename = 'channels'")
                assert SECRET not in str(statistics.all())
            assert (b"webhook" in table, SECRET.encode() in table) == (True, False)
            with c.context.database.write() as db:
                queue(c.context, db, Recipient("hook"), "firing", None)
            b.work()  # the server without the key gets to the message first
            assert (b.get("channels/hook")["secrets"], len(receiver.posts)) == ("key-missing", 1)
            c.now += 10
            c.work()
            assert receiver.messages[1]["status"] == "firing"
            backup.back_up(c.context.settings, tmp_path / "copy.db", quietly)
    assert (holders(tmp_path), backup.count_secrets(tmp_path / "copy.db")) == ([], (1, 0))


def test_a_copy_to_postgresql_keeps_its_channels(tmp_path, shared, receiver):
    with Server(tmp_path) as server:
        add_hook(server, receiver)
    settings = Settings(data=tmp_path, database_url=shared)
    backup.copy_to_postgresql(tmp_path / "wavewatch.db", settings, quietly)
    with Server(tmp_path, database_url=shared) as server:
        assert (server.get("channels/hook")["secrets"], tried(server)) == ("encrypted", "delivered")
        assert (
            add_hook(server, receiver)["secrets"] == "encrypted"
        )  # the data folder's key goes on being used

    def worker(**given):
        return queue_name(Settings(data=tmp_path / "worker", database_url=shared, **given))

    key = (tmp_path / "secret.key").read_text().strip()
    assert worker() != queue_name(settings) == worker(secret_key=(key,))  # without the key, it gets no work


def test_what_is_left_blank_stays(plain, receiver):
    add_hook(plain, receiver)
    assert tried(plain) == "delivered"
    assert "A blank address or secret stays" in page(plain, "/channels?edit=hook").text
    form = {"name": "hook", "kind": "webhook", "editing": "yes", "url": "", "secret": ""}
    page(plain, "/channels", "POST", data=form | {"routing": "yes", "domain-node": "on"}).raise_for_status()
    assert plain.get("channels/hook")["delivered_at"]
    for changes, path, secret in [
        ({}, f"/hook/{SECRET}", SECRET),
        ({"url": receiver.url}, "/hook", SECRET),
        ({"secret": "new"}, "/hook", "new"),
    ]:
        page(plain, "/channels", "POST", data=form | changes).raise_for_status()
        assert (tried(plain), receiver.posts[-1].path) == ("delivered", path)
        assert is_signed(receiver.posts[-1], secret)
    page(plain, "/channels", "POST", data=form | {"no_secret": "on"}).raise_for_status()
    assert (tried(plain), "Wavewatch-Signature" in receiver.posts[-1].headers) == ("delivered", False)
    assert add_hook(plain, receiver)["match"]["domain"] == ["node"]  # a program that knows of no match


def test_a_channel_that_is_added_again_is_new(plain, receiver):
    add_channel(plain, "hook", kind="webhook", url=receiver.url, secret="old", match={"domain": ["node"]})
    assert tried(plain) == "delivered"
    form = {"name": "hook", "kind": "webhook", "new": "yes", "url": receiver.url, "secret": SECRET}
    assert page(plain, "/channels", "POST", data=form).status_code == 409
    page(plain, "/channels/hook/remove", "POST")
    assert "untested" in page(plain, "/channels", "POST", data=form).text
    added = plain.get("channels/hook")
    assert (added["delivered_at"], added["error"], added["match"]["domain"]) == (None, None, [])
    assert (tried(plain), is_signed(receiver.posts[-1])) == ("delivered", True)


def test_a_channel_is_got_and_put_back(plain, receiver):
    add_hook(plain, receiver)
    got = plain.call("PATCH", "channels/hook", json={"match": {"labels": {"rack": "r[1,2]"}}}).json()
    assert plain.call("PUT", "channels/hook", json=got).json() == got
    form = {"name": "hook", "editing": "yes", "routing": "yes", "labels": "rack=r[1,2]"}
    page(plain, "/channels", "POST", data=form).raise_for_status()
    assert plain.get("channels/hook") == got
    assert (tried(plain), receiver.posts[-1].path) == ("delivered", f"/hook/{SECRET}")
    plain.call("PUT", "channels/hook", json=got | {"url": receiver.url}).raise_for_status()
    assert (tried(plain), receiver.posts[-1].path, is_signed(receiver.posts[-1])) == (
        "delivered",
        "/hook",
        True,
    )
    for wrong in ({"target": "http://127.0.0.1:1"}, {"ulr": receiver.url}):
        assert plain.call("PUT", "channels/hook", json=got | wrong).status_code == 422
    assert plain.call("PUT", "channels/copy", json=got).status_code == 422  # it has no address

    add_channel(plain, "hook", kind="webhook", url=receiver.url)  # as in the first release, this is all of it
    assert (tried(plain), "Wavewatch-Signature" in receiver.posts[-1].headers) == ("delivered", False)
