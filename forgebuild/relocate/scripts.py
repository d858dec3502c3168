"""Scripts find their interpreter, and shell scripts their prefix, from their own location."""

import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from forgebuild.relocate.place import Place

_HERE = '"$(dirname -- "$(readlink -f -- "$0")")"'
_SHEBANG = re.compile(r"#![ \t]*(?P<interpreter>\S+)[ \t]*(?P<option>.*?)\r?\n")
# What pip writes when the interpreter's path is too long for a #! line.
_PIP_LAUNCHER = re.compile(
    r"#!/bin/sh\n'''exec' "
    r'(")?(?P<interpreter>(?(1)[^"]+|\S+))"? ?(?P<option>.*?) ?"\$0" "\$@"\n'
    r"' '''\n"
)
_CODING = re.compile(r"[ \t]*#.*coding[:=].*\n")


def interpreter_of(text: str) -> str | None:
    found = _PIP_LAUNCHER.match(text) or _SHEBANG.match(text)
    return found["interpreter"] if found else None


def relocate_interpreter(text: str, place: Place) -> tuple[str, str | None]:
    """The file's new text, and the text to keep in `companion(place)` if it needs one."""
    found = _PIP_LAUNCHER.match(text) or _SHEBANG.match(text)
    if not found or not place.in_prefix(found["interpreter"]):
        return text, None
    words = [place.relative(found["interpreter"]), *filter(None, [found["option"]])]
    command, body = f"exec {_HERE}/{shlex.join(words)}", text[found.end() :]
    interpreter = found["interpreter"].rpartition("/")[2]
    if interpreter.startswith("python"):
        return _python_script(command, body), None
    launcher = f'#!/bin/sh\n{command} {_HERE}/{shlex.quote(companion(place).path.name)} "$@"\n'
    return launcher, f"#!{interpreter}\n{body}"


def companion(place: Place) -> Place:
    name = Path(place.name)
    return replace(place, name=str(name.with_name(f".{name.name}.script")))


def _python_script(command: str, body: str) -> str:
    # After a form feed, Python sees a comment, while sh sees a command that does not exist.
    # The usual trick with a string would displace the docstring and break `from __future__`.
    coding = found[0] if (found := _CODING.match(body)) else ""
    return f'#!/bin/sh\n{coding}\f#/ 2>/dev/null || {command} "$0" "$@"\n{body[len(coding) :]}'


def is_shell_script(text: str) -> bool:
    return bool(re.match(r"#![ \t]*\S*(/|env[ \t]+)(ba|da|k|z)?sh\b", text))


def relocate_shell_script(text: str, place: Place) -> str:
    shebang, _, body = text.partition("\n")
    definition = f"forge_prefix=$(CDPATH= cd -- {_HERE}/{place.up} && pwd)"
    return f"{shebang}\n{definition}\n{_with_variable(body, place)}"


def _with_variable(body: str, place: Place) -> str:
    """Spell the variable to suit the quotes around each mention of the prefix."""
    spellings = {"": '"${forge_prefix}"', '"': "${forge_prefix}", "'": "'\"${forge_prefix}\"'"}
    lines, quote, here_document_end = [], "", None
    for line in body.splitlines(keepends=True):
        if here_document_end:
            word, is_expanded = here_document_end
            here_document_end = None if line.strip() == word else here_document_end
            # In a quoted here-document nothing expands, so the mention stays and is reported.
            lines.append(
                re.sub(place.prefix_pattern, spellings['"'], line) if is_expanded else line
            )
            continue
        if not quote and line.lstrip().startswith("#"):
            lines.append(line)
            continue
        for token in re.split(rf"""({place.prefix_pattern}|\\.|['"])""", line):
            if token == quote or (quote == "'" and token == "\\'"):
                quote = ""
            elif not quote and token in ("'", '"'):
                quote = token
            lines.append(spellings[quote] if token == str(place.prefix) else token)
        quote = "" if re.search(r"\s#", line) else quote  # An apostrophe in a trailing comment.
        if found := re.search(r"""(?<!<)<<-?\s*(['"\\]?)([A-Za-z_]\w*)""", line):
            here_document_end = (found[2], not found[1])
    return "".join(lines)
