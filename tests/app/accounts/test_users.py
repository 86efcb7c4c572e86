"""Users, their passwords, and the limit on guesses."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from tests.app.accounts.people import PASSWORD, add_user, audited, browser, role_of, signed_in, try_password
from tests.serving import Server
from wavewatch.app.access.service import sign_in_link
from wavewatch.app.access.tables import sign_in_attempts
from wavewatch.app.accounts import throttle

NEW = "a longer new password"


def test_a_new_role_a_new_password_and_a_removal_hold_at_once(server):
    add_user(server, role="admin")
    ann = signed_in(server, " Ann ")
    assert role_of(ann) == "admin"
    assert server.call("PATCH", "users/ann", json={"role": "operator"}).json()["role"] == "operator"
    assert role_of(ann) == "operator"
    assert [each["role"] for each in server.items("tokens", kind="browser")] == ["operator"]

    server.call("PATCH", "users/ann", json={"password": NEW})
    assert (role_of(ann), try_password(server).status_code) == (None, 401)
    ann = signed_in(server, password=NEW)
    assert server.call("DELETE", "users/ann").status_code == 204
    add_user(server, role="admin")  # another person of that name
    assert role_of(ann) is None
    assert [detail for _, detail in audited(server, "user.")] == [
        "ann, with the role admin",
        "ann, from admin to operator",
        "ann has a new password",
        "ann",
        "ann, with the role admin",
    ]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"name": "ann"}, 409),
        ({"name": "sso:bob"}, 422),
        ({"name": "bob\n"}, 422),
        ({"role": "agent"}, 422),
        ({"password": "x" * 11}, 422),
        ({"password": "x" * 1001}, 422),
    ],
)
def test_users_that_are_refused(plain, change, status):
    add_user(plain)
    user = {"name": "bob", "role": "admin", "password": PASSWORD} | change
    assert plain.call("POST", "users", json=user).status_code == status
    assert [(each["name"], each["role"]) for each in plain.items("users")] == [("ann", "viewer")]


def test_a_person_changes_their_own_password_but_not_their_own_role(plain):
    add_user(plain, role="admin", password="caf\u00e9 au lait, please")
    typed = "cafe\u0301 au lait, please"
    here, there = signed_in(plain, password=typed), signed_in(plain, password=typed)
    assert here.post("/users/ann", data={"role": "viewer"}).status_code == 409
    assert here.post("/users/ann/remove").status_code == 409
    assert here.post("/account", data={"present": "wrong", "new": NEW, "again": NEW}).status_code == 403
    assert here.post("/account", data={"present": typed, "new": NEW, "again": "typo"}).status_code == 422
    assert here.post("/account", data={"present": typed, "new": NEW, "again": NEW}).status_code == 303
    assert (role_of(here), role_of(there), role_of(signed_in(plain, password=NEW))) == (
        "admin",
        None,
        "admin",
    )


def test_the_printed_link_ends_once_there_is_an_admin(plain):
    link = sign_in_link(plain.context)
    add_user(plain, role="admin")
    assert browser(plain).get(link).status_code == 401


def test_guesses_are_limited_on_every_server_and_lock_nobody_else_out(server, tmp_path, database_url):
    add_user(server)
    with ThreadPoolExecutor(8) as pool:
        guesses = pool.map(lambda n: try_password(server, password=f"guess {n}").status_code, range(8))
    assert sorted(guesses) == [401] * 5 + [429] * 3
    with Server(tmp_path, database_url=database_url, now=server.now + 300) as other:
        refused = try_password(other)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "600")
    assert "Too many sign-ins have failed: try again in 10 min." in refused.text
    assert try_password(server, address="192.0.2.2").status_code == 303
    assert audited(server, "sign-in.failed") == [("ann", "from 192.0.2.1")] * 5

    server.now += throttle.WINDOW_S
    assert try_password(server).status_code == 303
    with server.context.database.read() as db:
        assert db.scalar(select(func.count()).where(sign_in_attempts.c.until <= server.now)) == 0


@pytest.mark.parametrize(
    "guess",
    [
        lambda n: ("ann", f"192.0.2.{n}"),
        lambda n: (f"user{n}", "192.0.2.1"),
        lambda n: (f"user{n}", f"2001:db8::{n}"),
    ],
    ids=["one name", "one address", "one IPv6 network"],
)
def test_guesses_that_are_spread_out(plain, guess):
    add_user(plain)
    statuses = [
        try_password(plain, name, "wrong", address).status_code for name, address in map(guess, range(51))
    ]
    assert statuses == [401] * 50 + [429]


def test_right_passwords_do_not_count(plain, monkeypatch):
    for limit in ("MOST_FOR_A_PAIR", "MOST_FOR_A_NAME", "MOST_FOR_AN_ADDRESS"):
        monkeypatch.setattr(throttle, limit, 1)
    add_user(plain)
    assert [try_password(plain).status_code for _ in range(3)] == [303] * 3


def test_the_answer_does_not_tell_whether_a_user_exists(plain):
    add_user(plain)
    known, unknown = try_password(plain, "ann", "wrong"), try_password(plain, "bob\0", "wrong")
    assert (known.status_code, known.text) == (401, unknown.text.replace('value="bob\0"', 'value="ann"'))


def test_a_refused_form_keeps_the_name_as_text_and_no_secret(plain):
    add_user(plain)
    refused = try_password(plain, 'ann"><b>', "wrong guess")
    assert 'name="name" value="ann&#34;&gt;&lt;b&gt;"' in refused.text
    assert ("wrong guess" in refused.text, refused.headers["Cache-Control"]) == (False, "no-store")
    assert 'name="name" value=""' in try_password(plain, plain.admin).text
