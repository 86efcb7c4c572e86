"""One declaration gives a server setting its flag, its variable and its checks."""

import re
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from wavewatch.app.core.settings import InvalidSetting, Settings
from wavewatch.app.work.broker import queue_name
from wavewatch.cli.main import COMMANDS, build_parser
from wavewatch.cli.server import server_settings

OWN_URL = "http://127.0.0.1:8470"
SECRET_URL = "https://example.invalid/hush"


def settings_of(*flags):
    return server_settings(build_parser().parse_args(["server", "--data=here", *flags]), OWN_URL)


def test_no_flag_or_an_empty_one_gives_the_default():
    assert settings_of() == settings_of("--database-url=", "--pagerduty-url=") == Settings(data="here")


def test_flags_and_variables_reach_the_settings_and_the_queue_name(monkeypatch):
    monkeypatch.setenv("WAVEWATCH_KEEP_CAPTURES_GIB", "0.5")
    given = settings_of(
        "--retire-after=60", "--page-after=0", "--collective=a,b", "--rules=r", "--dcgm-names"
    )
    assert (given.keep_captures_gib, given.timings.retire_after_s, given.timings.page_after_s) == (0.5, 60, 0)
    assert (given.collectives[-2:], given.rules, given.dcgm_names) == (("a", "b"), Path("r"), True)
    assert len({queue_name(each) for each in (given, settings_of(), Settings(data="here"))}) == 3


@pytest.mark.parametrize("flag", ["--retire-after=59", "--keep-captures-gib=0", "--keep-captures-gib=nan"])
def test_a_number_outside_its_limits_is_refused(flag, capsys):
    with pytest.raises(SystemExit):
        settings_of(flag)
    assert "is no number from" in capsys.readouterr().err


def test_secrets_are_in_no_repr():
    lists = dict.fromkeys(("webhook", "alertmanager", "slack", "pagerduty", "apprise"), (SECRET_URL,))
    single = dict.fromkeys(("webhook_secret", "oidc_client_secret", "pagerduty_url"), SECRET_URL)
    stores = {"database_url": "postgresql://u:hush@db.invalid/w", "broker_url": "redis://:hush@db.invalid"}
    assert "hush" not in repr(Settings(data="here", **lists, **single, **stores))


@pytest.mark.parametrize("given", [{"slack": ["http://h:hush/"]}, {"database_url": "postgresql://u:hush/w"}])
def test_secrets_are_in_no_error(given):
    with pytest.raises(InvalidSetting) as caught:
        Settings(data="here", **given)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_help_needs_no_server_package():
    script = """if True:
        import sys
        from wavewatch.cli import main
        sys.modules.update(dict.fromkeys(main._SERVER_PACKAGES))
        main.main(["--help"])"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.findall(r"^    (\w+) ", result.stdout, re.MULTILINE) == list(COMMANDS), result.stderr
