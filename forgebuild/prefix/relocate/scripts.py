"""Scripts find their interpreter, and shell scripts their prefix, from their own location.

Each stays one file under its own name, since it may be sourced or act on the name it is run by.
"""

import os
import re
import shlex

from forgebuild.prefix.relocate.place import Place
from forgebuild.prefix.relocate.shell_syntax import ParsedScript, ShellCommand, read_script

_SHEBANG = re.compile(
    r"#![ \t]*(?P<env>/usr/bin/env[ \t]+(-S[ \t]*)?(?=/))?"
    r"(?P<interpreter>\S+)[ \t]*(?P<option>.*?)[ \t]*\r?\n"
)
# What pip and uv write when the interpreter's path is too long for a #! line.
_PIP_LAUNCHER = re.compile(
    r"#!/bin/sh\n'''exec' (?P<env>)"
    r"""(?P<quote>["']?)(?P<interpreter>.+?)(?P=quote) (?P<option>-\S+)? ?"\$0" "\$@"\n"""
    r"' '''\n"
)
_CODING = re.compile(r"[ \t]*#.*coding[:=].*\n")
_LONGEST_SHEBANG = 127  # Kernels before 5.1 cut the line there.
_SHELL = re.compile(r"#![ \t]*\S*(/|env[ \t]+(-S[ \t]*)?)(ba|da|m?k|z)?sh\b")

# Run or sourced, a script is one of the first two in bash and zsh. Other shells do not tell a
# sourced script its name, but hold it open. A copy that was taken out of the prefix has the last.
_FIND_PREFIX = (
    '{variable}=$(set +f; for f in "${{BASH_SOURCE-}}" "$0" /proc/$$/fd/* '
    '"${{FORGEBUILD_PREFIX-}}"{name}; do f=$(command -p readlink -e -- "$f") || continue; '
    'case $f in (*{name}) printf %s "${{f%{name}}}"; exit;; esac; done; '
    "echo {complaint} >&2; exit 1) || return 1 2>/dev/null || exit 1; "
)
_SPELLINGS = {"none": '"${%s}"', "double": "${%s}", "single": "'\"${%s}\"'"}
# A first command that is also Python or Perl, and that must stay first.
_DISGUISE = re.compile(r"""['"]{2}|['"](exec|true|:)['"]|eval\s+'.*\b(exec|exit)\b""")
# What a command put in front of the first would change.
_LAST_RESULT = re.compile(r"\$\{?(_\b|\?)")
# Programs by which a script starts itself again as a shell script.
_STAYS_SHELL = re.compile(r"(^|/)((ba|da|m?k|z)?sh|sudo|flock|nice|nohup|setsid|unshare)$|SH")


def interpreter_of(text: str) -> str | None:
    found = _PIP_LAUNCHER.match(text) or _SHEBANG.match(text)
    return found["interpreter"] if found else None


def relocate_interpreter(text: str, place: Place) -> str:
    found = _PIP_LAUNCHER.match(text) or _SHEBANG.match(text)
    if not found or not place.in_prefix(found["interpreter"]):
        return text
    # The kernel passes all that follows the interpreter as one word, while env splits it.
    options = found["option"] or ""
    words = options.split() if found["env"] else filter(None, [options])
    if found["env"] and re.search(r"""['"\\$]""", options):
        return text
    command = shlex.join([place.relative(found["interpreter"]), *words])
    launcher = f'_f=$(command -p readlink -f "$0");exec "${{_f%/*}}"/{command} "$0" "$@"'
    body = text[found.end() :]
    if os.path.basename(found["interpreter"]).startswith("python"):
        # After a form feed, Python sees a comment, while sh sees a command that does not exist.
        # The usual trick with a string would displace the docstring and break `from __future__`.
        coding = line[0] if (line := _CODING.match(body)) else ""
        return f"#!/bin/sh\n{coding}\f#/ 2>/dev/null || {launcher}\n{body[len(coding) :]}"
    shebang = f"#!/usr/bin/env -S /bin/sh -c '{launcher}'"
    fits = len(os.fsencode(shebang)) <= _LONGEST_SHEBANG and "'" not in command
    return f"{shebang}\n{body}" if fits else text


def is_shell_script(text: str, place: Place) -> bool:
    if text.startswith("#!"):
        return bool(_SHELL.match(text)) and not _PIP_LAUNCHER.match(text)
    return place.name.endswith((".sh", ".bash"))


def relocate_shell_script(text: str, place: Place) -> str:
    """Put a variable in place of the prefix. No line is added, since some scripts count theirs."""
    reading = read_script(text, re.compile(place.prefix_pattern))
    if not reading or _DISGUISE.match(text, reading.first_command):
        return text
    if _LAST_RESULT.search(text, reading.first_command, reading.commands[0].end):
        return text
    end = _end_of_shell(text, reading)
    mentions = sorted(at for at in reading.mentions if at < end)
    if not mentions:
        return text
    definition = _FIND_PREFIX.format(
        variable=place.variable,
        name=shlex.quote(f"/{place.name}"),
        complaint=shlex.quote(f"{place.name} cannot find its prefix: source `activate` first"),
    )
    if re.search(r"\b(export|declare) -[fx]*f", text):  # A child would run the function.
        definition += f"export {place.variable}; "
    parts, done = [text[: reading.first_command], definition], reading.first_command
    for at in mentions:
        parts += [text[done:at], _SPELLINGS[reading.mentions[at]] % place.variable]
        done = at + len(str(place.prefix))
    return "".join(parts) + text[done:]


def _end_of_shell(text: str, reading: ParsedScript) -> int:
    """Return how far the text may be edited, if the script passes itself to another language.

    That language must skip the shell's lines, whatever they hold: Tcl does after a comment that
    ends in a backslash, Guile up to `!#`, and Perl and Ruby with -x.
    """
    handovers = [command for command in reading.commands if _passes_itself_on(command)]
    if not handovers:
        return len(text)
    last = handovers[-1]
    is_tcl = text.endswith("\\\n", 0, reading.first_command)
    if is_tcl or "\n!#" in text or any(re.fullmatch(r"-\w*x", word) for word in last.words):
        return last.end
    return 0


def _passes_itself_on(command: ShellCommand) -> bool:
    words = [word.strip('"') for word in command.words]
    arguments = words[4:] if words[1:2] == ["-a"] else words[2:]
    passes_itself = words[:1] == ["exec"] and not {"$0", "${0}"}.isdisjoint(arguments)
    return passes_itself and not any(map(_STAYS_SHELL.search, words))
