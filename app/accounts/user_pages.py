"""The admin's page of users, and each person's own account."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from wavewatch.app.access.callers import Admin, Member, address_of
from wavewatch.app.access.service import BROWSER_LIFE_S
from wavewatch.app.accounts import users
from wavewatch.app.accounts.browsers import signed_in
from wavewatch.app.accounts.limits import OwnersInput, Ticked, owner_names, scope_from_form
from wavewatch.app.accounts.passwords import SHORTEST_PASSWORD
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Invalid, Problem
from wavewatch.app.core.listing import Paged, Window
from wavewatch.app.core.rendering import Nav, redirect, render
from wavewatch.app.core.roles import PEOPLE, Caller, PersonRole
from wavewatch.app.core.scope import EVERYONE

router = APIRouter()
NAV = (Nav("Users", "/users", 150, "admin"), Nav("Account", "/account", 180, shown_to="both"))
Text = Annotated[str, Form()]
Chosen = Annotated[PersonRole, Form()]


@router.get("/users")
def users_page(
    request: Request, context: Current, caller: Admin, window: Paged, saved: bool = False
) -> Response:
    return _users(request, context, caller, window, saved=saved)


@router.post("/users")
def add_user(
    request: Request,
    context: Current,
    caller: Admin,
    role: Chosen,
    name: Text = "",
    password: Text = "",
    owners: OwnersInput = None,
    everyone: Ticked = False,
) -> Response:
    try:
        scope = scope_from_form(owners, everyone) or EVERYONE
        users.add_user(context, caller.name, name.strip().lower(), role, password, scope)
    except Problem as problem:
        typed = {"name": name, "role": role, "owners": owners, "everyone": everyone}
        return _users(request, context, caller, Window(), problem.status, problem=problem, typed=typed)
    return redirect("/users?saved=1")


@router.post("/users/{name}")
def change_user(
    request: Request,
    context: Current,
    caller: Admin,
    name: str,
    role: Chosen,
    password: Text = "",
    owners: OwnersInput = None,
    everyone: Ticked = False,
) -> Response:
    try:
        scope = scope_from_form(owners, everyone)
        users.change_user(context, caller.name, name, role, password or None, caller, scope)
    except Problem as problem:
        return _users(request, context, caller, Window(), problem.status, problem=problem)
    return redirect("/users?saved=1")


@router.post("/users/{name}/remove")
def remove_user(context: Current, caller: Admin, name: str) -> Response:
    users.remove_user(context, caller.name, name, caller)
    return redirect("/users")


@router.get("/account")
def account_page(request: Request, context: Current, caller: Member, saved: bool = False) -> Response:
    return _account(request, context, caller, saved=saved)


@router.post("/account")
def change_password(
    request: Request, context: Current, caller: Member, present: Text = "", new: Text = "", again: Text = ""
) -> Response:
    try:
        if new != again:
            raise Invalid("the two new passwords differ", field="again")
        users.change_own_password(context, caller, present, new, address_of(request))
    except Problem as problem:
        return _account(request, context, caller, problem.status, problem=problem)
    return redirect("/account?saved=1")


@router.post("/account/new")
def make_account(
    request: Request, context: Current, caller: Admin, name: Text = "", new: Text = "", again: Text = ""
) -> Response:
    try:
        if new != again:
            raise Invalid("the two passwords differ", field="again")
        session = users.make_own_account(context, caller, name.strip().lower(), new, address_of(request))
    except Problem as problem:
        return _account(request, context, caller, problem.status, problem=problem, typed=name)
    return signed_in(request, session, BROWSER_LIFE_S, "/")


def _users(
    request: Request, context: Context, caller: Caller, window: Window, status: int = 200, **values: object
) -> Response:
    values |= {"users": users.list_users(context, window), "roles": PEOPLE, "shortest": SHORTEST_PASSWORD}
    return render(request, caller, "users/users.html", status, **values)


def _account(
    request: Request, context: Context, caller: Caller, status: int = 200, **values: object
) -> Response:
    values |= {"user": users.own_account(context, caller), "shortest": SHORTEST_PASSWORD}
    return render(request, caller, "users/account.html", status, owners=owner_names(caller.scope), **values)
