"""Add, list or remove the people who sign in, or set one's role, owners or password."""

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from wavewatch.cli.options import Options, UsageError
from wavewatch.cli.server import add_database_options, open_accounts
from wavewatch.cli.token import ACTOR, EVERYTHING, add_owner_options, given_scope, with_notes

if TYPE_CHECKING:
    from wavewatch.app.core.context import Context
    from wavewatch.app.core.scope import Scope


def add_options(options: Options) -> None:
    options.parser.add_argument("action", choices=["add", "list", "role", "owners", "password", "remove"])
    options.parser.add_argument("user", nargs="?", metavar="NAME")
    options.choice("--role", ("viewer", "operator", "admin"), "what the user may do")
    add_owner_options(options)
    add_database_options(options)
    options.parser.epilog = "A password is asked for, or read as one line from standard input."


def run(arguments: Namespace) -> int:
    from wavewatch.app.core.errors import Problem

    action = arguments.action
    if (action == "list") == bool(arguments.user):
        raise UsageError("user list takes no name" if arguments.user else f"user {action} needs a name")
    if action in ("add", "role") and not arguments.role:
        raise UsageError(f"user {action} needs --role")
    try:
        scope = given_scope(arguments, ("add", "role", "owners"))
        _act(open_accounts(arguments), arguments, scope)
    except Problem as problem:
        raise UsageError(str(problem)) from problem
    return 0


def _act(context: "Context", arguments: Namespace, scope: "Scope | None") -> None:
    from wavewatch.app.accounts import users
    from wavewatch.app.accounts.limits import check_limit
    from wavewatch.app.core.listing import Window
    from wavewatch.app.core.scope import EVERYONE

    name = (arguments.user or "").lower()
    if arguments.action == "add":
        users.check_name(name)
        check_limit(arguments.role, scope or EVERYONE)
        users.add_user(context, ACTOR, name, arguments.role, _read_password(), scope or EVERYONE)
    elif arguments.action == "role":
        users.change_user(context, ACTOR, name, role=arguments.role, scope=scope)
    elif arguments.action == "owners":
        users.change_user(context, ACTOR, name, scope=scope)
    elif arguments.action == "password":
        users.change_user(context, ACTOR, name, password=_read_password())
    elif arguments.action == "remove":
        users.remove_user(context, ACTOR, name)
    else:
        print(f"{'ROLE':<10}{'SIGN-IN':<10}NAME")
        for user in users.list_users(context, Window(limit=EVERYTHING)).items:
            print(f"{user.role:<10}{user.signs_in_with:<10}{with_notes(user.name, user.owners)}")


def _read_password() -> str:
    from getpass import getpass

    try:
        if not sys.stdin.isatty():
            return sys.stdin.buffer.readline(2**16).decode().rstrip("\r\n")
        password = getpass("Password: ")
        if getpass("The same again: ") != password:
            raise UsageError("the two passwords differ")
    except (EOFError, UnicodeDecodeError):
        raise UsageError("no password in UTF-8 was given") from None
    return password
