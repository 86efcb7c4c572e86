"""An admin's first day, in Chromium."""

from playwright.sync_api import expect

from tests.app.accounts.people import PASSWORD
from tests.app.accounts.provider import Provider, new_key
from tests.app.accounts.test_sso import serve
from tests.browser import PHONE, assert_accessible, assert_fits, browse, chromium, click
from wavewatch.app.access.service import sign_in_link

__all__ = ["browse", "chromium"]


def test_users_tokens_and_each_way_to_sign_in(tmp_path, browse):
    with Provider(new_key()) as provider, serve(tmp_path, provider) as site:
        admin = browse(site, viewport=PHONE)
        admin.goto("/users")
        admin.get_by_label("Name").fill("bob")
        admin.get_by_label("Password, of").fill(PASSWORD)
        click(admin, "Add the user")
        admin.get_by_role("button", name="Change bob").click()
        admin.locator("#change-1").get_by_label("Role").select_option("operator")
        admin.locator("#change-1").get_by_label("Owners, to").fill("bob, account:vision")
        admin.get_by_role("button", name="Save").click()
        expect(admin.get_by_role("row", name="bob operator account:vision, user:bob")).to_be_visible()
        assert_fits(admin)
        assert_accessible(admin)

        page = browse(site, None)
        page.goto("/account")
        page.get_by_label("Name").fill("bob")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".account")).to_contain_text("bob (operator)")
        expect(page.locator("#owners li")).to_have_text(["account:vision", "user:bob"])
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("link", name="Use single sign-on").click()
        expect(page.locator(".account")).to_contain_text("sso:ann (operator)")
        expect(browse(site, "viewer").locator(".account")).to_contain_text("viewer")

        admin.goto("/tokens")
        admin.get_by_label("Name, for the audit log").fill("grafana")
        admin.get_by_role("button", name="Make the token").click()
        token = admin.locator(".command pre").inner_text()
        assert site.call("GET", "nodes", token).status_code == 200
        assert_fits(admin)
        assert_accessible(admin)
        for typed, tick, owners in (("ann", False, ["user:ann"]), ("", True, None)):
            admin.get_by_role("button", name="Limit grafana").click()
            form = admin.locator(":popover-open")
            form.get_by_label("Owners, to").fill(typed)
            if tick:
                form.get_by_label("With no owners").check()
            form.get_by_role("button", name="Set the owners").click()
            expect(
                admin.get_by_role("row", name=f"grafana viewer {'everyone' if tick else 'user:ann'}")
            ).to_be_visible()
            assert site.call("GET", "me", token).json()["owners"] == owners
        admin.get_by_role("button", name="Revoke grafana").click()
        admin.get_by_role("button", name="Revoke it").click()
        admin.wait_for_url("/tokens?kind=api")
        assert site.call("GET", "nodes", token).status_code == 401
        admin.goto("/audit?action=token.revoked")
        expect(admin.locator("tbody tr")).to_contain_text("(grafana)")
        assert_fits(admin)


def test_the_first_link_leads_to_an_account_and_a_token_that_is_expired_stays_so(plain, browse):
    page = browse(plain, None, viewport=PHONE)
    page.goto(sign_in_link(plain.context))
    assert_accessible(page)
    page.get_by_role("link", name="Look around first").click()
    page.get_by_role("link", name="Make your account").click()
    page.get_by_label("Name").fill("Ann")
    page.get_by_label("Password, of").fill(PASSWORD)
    page.get_by_label("Repeat the password").fill(PASSWORD)
    page.get_by_role("button", name="Make the account").click()
    expect(page.locator(".account")).to_contain_text("ann (admin)")
    expect(page.locator("#short-session")).to_have_count(0)
    assert [each["name"] for each in plain.items("tokens", kind="browser")] == ["ann"]

    plain.now += 7200
    new = {"role": "viewer", "expires_in_s": 60}
    old, kept = (plain.call("POST", "tokens", json=new | {"name": name}).json() for name in ("old", "kept"))
    plain.call("GET", "nodes", old["token"])
    page.goto("/tokens")
    expect(page.get_by_role("row", name="old viewer").get_by_role("cell").nth(5)).to_have_text("just now")
    page.get_by_role("button", name="Expire old").click()
    page.get_by_role("button", name="Set the expiry").click()
    expect(page.get_by_role("row", name="old viewer")).to_have_count(0)
    assert plain.call("GET", "nodes", old["token"]).status_code == 401
    page.get_by_role("button", name="Keep kept").click()
    page.get_by_role("button", name="Never expire it").click()
    expect(page.get_by_role("row", name="kept viewer").get_by_role("cell").nth(6)).to_have_text("never")
    plain.now += 60
    assert [plain.call("GET", "nodes", each["token"]).status_code for each in (old, kept)] == [401, 200]
