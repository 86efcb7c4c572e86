"""What is read can be sent back, and a form loses nothing."""

import pytest

from tests.app.delivery.paging import page
from tests.scripted import ScriptedNode
from tests.timelines import ok

pytestmark = pytest.mark.synthetic
RULE = {
    "name": "research",
    "match": {"user": "ann", "labels": {"rack": "r[1,2]"}},
    "page_after_s": 1800.123456789012,
    "severity": "warning",
    "capture": False,
    "limits": ["temperature_celsius > 85.5"],
}


def test_what_is_read_is_accepted_back(plain):
    rule = ok(plain.call("POST", "rules", json=RULE))
    assert ok(plain.call("PUT", "rules/1", json=plain.get("rules/1"))) == rule
    forged = rule | {"id": 9, "source": "file", "created_by": "another", "severity": "info"}
    assert ok(plain.call("PUT", "rules/1", json=forged)) == rule | {"severity": "info"}
    assert ok(plain.call("POST", "rules", json=rule)) == rule | {"id": 2}
    assert plain.call("PUT", "rules/1", json=rule | {"severty": "info"}).status_code == 422

    silence = ok(
        plain.call("POST", "silences", json={"match": {"job": "a"}, "comment": "c", "duration_s": 60})
    )
    assert ok(plain.call("POST", "silences", json=silence)) == silence | {"id": 2}

    ScriptedNode(plain, "gpu-0", [None])
    path = "nodes/gpu-0/maintenance"
    status = ok(plain.call("PUT", path, json={"comment": "fans", "duration_s": 600}))
    plain.now += 60
    again = ok(plain.call("PUT", path, json=status))["maintenance"]
    assert (again["comment"], again["ends_at"]) == ("fans", status["maintenance"]["ends_at"])
    assert plain.call("PUT", path, json={"comment": "past", "ends_at": 1}).status_code == 422
    assert plain.get(path)["maintenance"] == again

    actions = plain.get("actions/status")
    assert ok(plain.call("PATCH", "actions/settings", json=actions["settings"])) == actions


def test_what_a_rules_form_leaves_blank_stays(plain):
    def save(**form):
        return page(plain, "/rules/1", "POST", data=form)

    rule = ok(plain.call("POST", "rules", json=RULE))
    assert "What you leave empty stays" in page(plain, "/rules/1").text
    save(name="", user="", labels="", page_after_s="", severity="", capture="", limits="").raise_for_status()
    save(labels="rack=r[1,2]", page_after_s="1800.12345679", idle_after_s="60").raise_for_status()  # as shown
    assert plain.get("rules/1") == rule | {"idle_after_s": 60}

    save(**{"severity": "warning", "remove-severity": "on", "remove-user": "on"}).raise_for_status()
    rule |= {"idle_after_s": 60, "severity": None, "match": rule["match"] | {"user": None}}
    refused = save(
        **{f"remove-{name}": "on" for name in ("page_after_s", "idle_after_s", "capture", "limits")}
    )
    assert (refused.status_code, "would change nothing" in refused.text) == (422, True)
    assert plain.get("rules/1") == rule


def test_a_removed_rule_is_restored_by_its_own_id_once_and_in_its_place(plain):
    for name in ("first", "second", "third"):
        ok(plain.call("POST", "rules", json=RULE | {"name": name}))
    third, second, first = plain.items("rules")
    for rule_id in (2, 3):  # so that no removal has its rule's id
        ok(plain.call("DELETE", f"rules/{rule_id}"))
    assert ok(plain.call("POST", "rules/2/restoration")) == second
    assert plain.items("rules") == [second, first]
    for rule_id in (1, 2, 4):  # never removed, restored already, and never made
        refused = plain.call("POST", f"rules/{rule_id}/restoration")
        assert refused.status_code == 404
        assert refused.json()["error"]["message"] == f"there is no removed rule {rule_id}"
    assert ok(plain.call("POST", "rules/3/restoration")) == third
    assert plain.items("rules") == [third, second, first]
    assert len(plain.items("audit", action="rule.restored")) == 2


def test_a_rule_is_restored_as_it_last_was_and_only_for_30_days(plain):
    ok(plain.call("POST", "rules", json=RULE))
    for severity in ("info", "critical"):
        rule = ok(plain.call("PUT", "rules/1", json=RULE | {"severity": severity}))
        ok(plain.call("DELETE", "rules/1"))
        plain.now += 29 * 86_400
        assert ok(plain.call("POST", "rules/1/restoration")) == rule
    ok(plain.call("DELETE", "rules/1"))
    plain.now += 31 * 86_400
    assert plain.call("POST", "rules/1/restoration").status_code == 404
    assert plain.items("rules") == []
