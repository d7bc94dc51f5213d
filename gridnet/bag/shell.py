"""Placeholders in commands and file names.

An input never becomes part of a script. The script refers to an environment variable that holds it, and
the shell doesn't look for syntax in a variable's value.
"""

import posixpath
import re
import shlex
from contextlib import suppress
from functools import lru_cache

from gridnet.bag.errors import BagError

VARIABLES = {
    "{}": "GRIDNET_INPUT",
    "{.}": "GRIDNET_INPUT_ROOT",
    "{/}": "GRIDNET_INPUT_NAME",
    "{/.}": "GRIDNET_INPUT_STEM",
    "{#}": "GRIDNET_TASK",
}
_BRACES = r"\{(?:\.|/|/\.|\#)?\}"
PLACEHOLDER = re.compile(rf"(?<![$\\]){_BRACES}")

_TOKEN = re.compile(
    rf"""(?P<placeholder>{PLACEHOLDER.pattern})
    | (?P<escaped>\\{_BRACES})
    | (?P<heredoc>(?<!<)<<-?[ \t]*(?P<quote>['"\\]?)(?P<end>[A-Za-z_]\w*)['"]?)
    | \$\(\( | \$\( | .""",
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"'": "'", '"': '"', "`": "`", "(": ")", "$(": ")", "$((": ")", "#": "\n"}
_EXPANSIONS = ("`", "$(", "$((")
_OPENERS = {"'": (), "#": (), '"': _EXPANSIONS, "<<": _EXPANSIONS, "$((": ("(", *_EXPANSIONS)}


def variables_for(text: str | None, number: int) -> dict[str, str]:
    """The environment of task `number`, whose input is `text`."""
    if text is None:
        return {"GRIDNET_TASK": str(number)}
    name = posixpath.basename(text.rstrip("/"))
    values = text, posixpath.splitext(text)[0], name, posixpath.splitext(name)[0], str(number)
    return dict(zip(VARIABLES.values(), values, strict=True))


def fill(name: str, variables: dict[str, str]) -> str:
    """A file's name with its placeholders filled in."""
    return PLACEHOLDER.sub(lambda found: variables.get(VARIABLES[found[0]], found[0]), name)


def with_placeholder(command: str, settings: str) -> str:
    """If neither the command nor the text of its settings uses the input, it becomes the last argument."""
    used = PLACEHOLDER.search(command + settings) or re.search("GRIDNET_(INPUT|TASK)", command + settings)
    if used or not command.strip():
        return command
    if ending := re.search(r"(?<!\\)[;&|]\Z", command.rstrip()):
        raise BagError(f"the command ends in {ending[0]}, so each input would be run: put {{}} where it goes")
    return f"{command.rstrip()} {{}}"


def mentioned_in(command: str, variables: dict[str, str]) -> list[str]:
    """The input and the command's words, any of which may be the name of a file."""
    words = [variables.get("GRIDNET_INPUT", ""), *(fill(word, variables) for word in _words(command))]
    return [word for word in dict.fromkeys(words) if word]


@lru_cache
def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words = []
    with suppress(ValueError):  # an odd quote is for the shell to judge
        for word in lexer:
            words += [word, word.partition("=")[2]]
    return words


def script_for(command: str, variables: dict[str, str]) -> str:
    """`command` with each placeholder as a reference to its variable, quoted to suit where it stands."""
    kinds = ((name, bool(re.fullmatch(r"-?[0-9]+", value))) for name, value in variables.items())
    return _translate(command, tuple(kinds)) if command else ""


@lru_cache
def _translate(command: str, kinds: tuple[tuple[str, bool], ...], outermost: str = "") -> str:
    variables = dict(kinds)  # whether each holds a whole number
    script, inside, position = [], [outermost], 0
    heredocs: list[re.Match[str]] = []
    while token := _TOKEN.match(command, position):
        text, context = token[0], inside[-1]
        if token["escaped"]:
            position += 1
            text = text[1:]
        elif token["heredoc"] and (context in _OPENERS or "$((" in inside):
            text = "<"
        elif token["heredoc"]:
            heredocs.append(token)
        elif text == "\\" and context not in ("'", "#"):
            text = command[position : position + 2]
        elif text == _CLOSERS.get(context):
            inside.pop()
        elif text in _OPENERS.get(context, _CLOSERS):
            if text != "#" or not position or command[position - 1] in " \t\n;&|(":
                inside += ["(", "$(("] if text == "$((" else [text]
        position += len(text)
        script.append(_reference(text, inside, variables) if token["placeholder"] else text)
        while text == "\n" and heredocs and inside[-1] not in _OPENERS:
            body = _heredoc_body(command[position:], heredocs[0]["end"])
            position += len(body)
            script.append(_heredoc(body, bool(heredocs.pop(0)["quote"]), variables))
    return "".join(script)


def _reference(placeholder: str, inside: list[str], variables: dict[str, bool]) -> str:
    variable = VARIABLES[placeholder]
    if variable not in variables:
        return placeholder
    if "$((" in inside:  # the one place where a shell does evaluate a value
        if not variables[variable]:
            raise BagError(f"{placeholder} is used in $((…)), and its input is not a whole number")
        return f"${{{variable}}}"
    return {'"': "${%s}", "<<": "${%s}", "'": "'\"${%s}\"'"}.get(inside[-1], '"${%s}"') % variable


def _heredoc_body(rest: str, end: str) -> str:
    last_line = re.search(rf"^\t*{end}$\n?", rest, re.MULTILINE)
    return rest[: last_line.end()] if last_line else rest


def _heredoc(body: str, quoted: bool, variables: dict[str, bool]) -> str:
    if not quoted:
        return _translate(body, tuple(variables.items()), "<<")
    if any(VARIABLES[found] in variables for found in PLACEHOLDER.findall(body)):
        raise BagError("a placeholder can't be filled in a quoted here-document: read $GRIDNET_INPUT there")
    return body
