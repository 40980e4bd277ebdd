"""Translation of the Python parameters that messages name into command-line flags.

A command's parameter must have the same name as the service parameter that it sets. Where the flag has
another name, declare it in the `Option`.
"""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

_PARAMETER_REFERENCE = re.compile(r"`(?P<name>\w+)=(?!False`|None`)(?P<value>[^`\n]*)`")

flag_names: ContextVar[Mapping[str, str]] = ContextVar("flag_names")
"""The flag for each parameter name, while a command runs."""


def map_parameters_to_flags(root_command: Any, command_name: str | None) -> dict[str, str]:
    """Map each parameter of the subcommands of `root_command` to its flag, or an argument to its metavar.

    A message can refer to an option of another command, but the parameters of `command_name` take precedence.
    """
    flags: dict[str, str] = {}
    for name, command in root_command.commands.items():
        for parameter in command.params:
            is_option = parameter.param_type_name == "option"
            if name == command_name:
                flags[parameter.name] = parameter.opts[0] if is_option else parameter.metavar.strip("[].")
            elif is_option:
                flags.setdefault(parameter.name, parameter.opts[0])
    return flags


def translate_parameters(text: str) -> str:
    """Replace `name=` and `name=True` in `text` by `--name`, and `name=value` by `--name value`.

    Only backticks and `=` are removed, so JSON text stays valid. Unknown names are unchanged.
    """
    flags = flag_names.get({})

    def format_flag(match: re.Match[str]) -> str:
        flag = flags.get(match["name"])
        if flag is None:
            return match[0]
        return flag if match["value"] in ("", "True") else f"{flag} {match['value']}"

    return _PARAMETER_REFERENCE.sub(format_flag, text)
