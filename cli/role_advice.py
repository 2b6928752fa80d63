"""Where an option for a role is missing, works out the command that would probably do."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from needrate.common.errors import MissingRole
from needrate.common.values import Names
from needrate.tables.decimal_marks import Mark
from needrate.tables.shops.nesting import with_lines
from needrate.tables.shops.roles import probable_roles
from needrate.trainer.settings import LOG_ROLES, ROLES

from .model_text import printable


@contextmanager
def advising_on_roles(
    tables: Sequence[Path], chosen: Mapping[str, Any], decimal: Mark | None
) -> Iterator[None]:
    try:
        yield
    except MissingRole as error:
        raise MissingRole(f"{error}. {_advice(tables, chosen, decimal)}") from None


def _advice(paths: Sequence[Path], chosen: Mapping[str, Any], decimal: Mark | None) -> str:
    from needrate.tables.reader import read_table

    given = {role: chosen[role] for role in ROLES if chosen[role]}
    roles, columns = dict(given), list[str]()
    for path in paths:
        table = with_lines(read_table(path, decimal), (), decimal)
        taken = Names(table.columns).find_all([*roles.values(), *chosen["ignore"]])
        found = probable_roles(table, taken)
        if roles.keys() & {"price", "value"}:
            found = {role: name for role, name in found.items() if role not in ("price", "value")}
        roles |= {role: name for role, name in found.items() if role not in roles}
        columns += table.columns
    is_log = (
        "product" in roles and roles.keys() & {"customer", "order"} and not chosen["no_history"]
    )
    added = [role for role in roles if role not in given and (is_log or role not in LOG_ROLES)]
    if not added or not (is_log or "rating" in roles):
        listed = ", ".join(f'"{name}"' for name in dict.fromkeys(columns))
        return f"The columns are {printable(listed):.1000}"
    options = [word for role in added for word in (f"--{role}", roles[role])]
    command = shlex.join(["needrate", *sys.argv[1:], *options])
    return f"By the columns' names, this will probably work:\n\n  {printable(command)}\n"
