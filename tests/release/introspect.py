"""Prints, as JSON, the commands and Python signatures of whichever needrate is on the path."""

import inspect
import json
from inspect import Parameter

import click

from needrate.cli import needrate
from needrate.models import Model, NeedrateError
from needrate.trainer import RatingClassifier

PUBLIC = {
    Model: ["load", "save", "predict", "digest"],
    RatingClassifier: ["__init__", "fit", "predict", "predict_proba", "score"],
}


def command_facts(command, path):
    context = click.Context(command, **command.context_settings)
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    named = {f"{path} argument {at}": one for at, one in enumerate(arguments, 1)}
    for option in command.params:
        if option not in arguments:
            named |= {f"{path} {flag}": option for flag in option.opts + option.secondary_opts}
    required = [name.removeprefix(f"{path} ") for name, one in named.items() if one.required]
    yield path, {"requires": required}
    for name, parameter in named.items():
        yield name, parameter_facts(parameter.to_info_dict())
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_facts(command.get_command(context, name), f"{path} {name}")


def parameter_facts(info):
    kind = info["type"]
    facts = {"kind": "flag" if info.get("is_flag") else kind["name"].removesuffix(" range")}
    if not info["required"]:
        facts["default"] = info["default"]
    if "choices" in kind:
        facts["accepts"] = kind["choices"]
    if facts["kind"] in ("integer", "float"):
        facts["between"] = [kind.get("min"), kind.get("max")]
    if info["multiple"] or info["nargs"] == -1:
        facts["repeats"] = True
    if info["envvar"]:
        facts["variable"] = info["envvar"]
    return facts


def member_facts(owner, name):
    path, member = f"python {owner.__name__}.{name}", getattr(owner, name)
    if not callable(member):
        yield path, {"kind": "attribute"}
        return
    parameters = [
        one
        for one in inspect.signature(member).parameters.values()
        if one.name != "self" and one.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    ]
    facts = {
        "kind": "class method" if inspect.ismethod(member) else "method",
        "positional": [one.name for one in parameters if one.kind != Parameter.KEYWORD_ONLY],
        "requires": [one.name for one in parameters if one.default is Parameter.empty],
    }
    yield path, facts
    for one in parameters:
        if one.kind != Parameter.POSITIONAL_ONLY:
            default = {} if one.default is Parameter.empty else {"default": one.default}
            yield f"{path}({one.name}=)", default


def all_facts():
    yield from command_facts(needrate, "needrate")
    for owner, names in PUBLIC.items():
        for name in names:
            if hasattr(owner, name):
                yield from member_facts(owner, name)
    yield "python NeedrateError", {"is a ValueError": issubclass(NeedrateError, ValueError)}


if __name__ == "__main__":
    print(json.dumps(dict(all_facts()), default=repr))
