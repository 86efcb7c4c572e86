"""Make a token and print it, or list, limit or revoke tokens."""

from argparse import Namespace
from typing import TYPE_CHECKING

from wavewatch.cli.options import Options, UsageError, number
from wavewatch.cli.server import add_database_options, open_accounts

if TYPE_CHECKING:
    from wavewatch.app.core.context import Context
    from wavewatch.app.core.scope import Scope

ACTOR = "command line"
EVERYTHING = 1_000_000


def add_options(options: Options) -> None:
    options.parser.add_argument("action", choices=["create", "list", "owners", "revoke"])
    options.parser.add_argument(
        "id", nargs="?", metavar="ID", type=_id, help="owners, revoke: as `list` shows it"
    )
    options.choice("--role", ("viewer", "operator", "admin", "agent"), "what it may do; agent enrols nodes")
    options.value("--name", "NAME", "who it is for, in the audit log")
    options.value("--expires-days", "DAYS", "when it stops working", kind=number(0.001, 36_500))
    add_owner_options(options)
    add_database_options(options)


def add_owner_options(options: Options) -> None:
    """They have no variables, since an empty one would read as no limit."""
    either = options.parser.add_mutually_exclusive_group()
    about = "limit it to the jobs of a user, of account:NAME or of namespace:NAME (may be repeated)"
    either.add_argument("--owner", metavar="NAME", action="append", help=about)
    either.add_argument("--everyone", action="store_true", help="lift that limit")


def given_scope(arguments: Namespace, actions: tuple[str, ...]) -> "Scope | None":
    """None if neither option is given. Only these `actions` take them."""
    from wavewatch.app.accounts.limits import scope_from

    command = f"{arguments.command} {arguments.action}"
    if arguments.owner is None and not arguments.everyone:
        if arguments.action == "owners":
            raise UsageError(f"{command} needs --owner or --everyone")
        return None
    if arguments.action not in actions:
        raise UsageError(f"{command} takes neither --owner nor --everyone")
    return scope_from(arguments.owner)


def with_notes(name: str, owners: tuple[str, ...] | None, *more: str) -> str:
    """They follow the name, so that scripts find the columns where they were."""
    notes = more if owners is None else (f"limited to {' '.join(owners) or 'nobody'}", *more)
    return f"{name}  ({'; '.join(notes)})" if notes else name


def _id(text: str) -> int:
    """Never quotes the text, which may be the token itself."""
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 19 else 0


def run(arguments: Namespace) -> int:
    from wavewatch.app.core.errors import Problem

    action, takes_id = arguments.action, arguments.action in ("owners", "revoke")
    if action == "create" and not arguments.role:
        raise UsageError("token create needs --role")
    if takes_id and not arguments.id:
        raise UsageError(f"token {action} needs an id, which `wavewatch token list` shows")
    if not takes_id and arguments.id is not None:
        raise UsageError(f"token {action} takes no id")
    try:
        scope = given_scope(arguments, ("create", "owners"))
        _act(open_accounts(arguments), arguments, scope)
    except Problem as problem:
        raise UsageError(str(problem)) from problem
    return 0


def _act(context: "Context", arguments: Namespace, scope: "Scope | None") -> None:
    from wavewatch.app.accounts import tokens
    from wavewatch.app.core.scope import EVERYONE

    if arguments.action == "create":
        name, life_s = (
            arguments.name or arguments.role,
            arguments.expires_days and arguments.expires_days * tokens.DAY_S,
        )
        print(tokens.issue(context, ACTOR, arguments.role, name, life_s, scope or EVERYONE).token)
    elif arguments.action == "owners":
        tokens.change(context, ACTOR, arguments.id, scope=scope)
    elif arguments.action == "revoke":
        tokens.revoke(context, ACTOR, arguments.id)
    else:
        _list(context)


def _list(context: "Context") -> None:
    from wavewatch.app.accounts.tokens import list_tokens
    from wavewatch.app.core.filters import utc
    from wavewatch.app.core.listing import Window

    print(f"{'ID':<8}{'ROLE':<10}{'EXPIRES':<25}NAME")
    for token in reversed(list_tokens(context, Window(limit=EVERYTHING), "api").items):
        ends = "never" if token.expires_at is None else utc(token.expires_at)
        used = () if token.used_at is None else (f"last used {utc(token.used_at)}",)
        print(f"{token.id:<7} {token.role:<10}{ends:<25}{with_notes(token.name, token.owners, *used)}")
