"""Make a token, and print it."""

from argparse import Namespace

from wavewatch.cli.options import Options, UsageError, number
from wavewatch.cli.server import add_database_options, open_context


def add_options(options: Options) -> None:
    options.parser.add_argument("action", choices=["create"])
    options.choice("--role", ("viewer", "operator", "admin", "agent"), "what it may do; agent enrols nodes")
    options.value("--name", "NAME", "who it is for, in the audit log")
    options.value("--expires-days", "DAYS", "when it stops working", kind=number(0.001, 36_500))
    add_database_options(options)


def run(arguments: Namespace) -> int:
    from wavewatch.app.access.service import create_token
    from wavewatch.app.audit import service as audit

    if not arguments.role:
        raise UsageError("token create needs --role")
    context, name = open_context(arguments), arguments.name or arguments.role
    life_s = arguments.expires_days and arguments.expires_days * 86_400
    with context.database.write() as db:
        token = create_token(db, context.now(), arguments.role, name, life_s=life_s)
        audit.note(
            db, context.now(), "command line", "token.created", f"{name}, with the role {arguments.role}"
        )
    print(token)
    return 0
