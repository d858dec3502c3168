"""Reads enough of a shell script to know how each mention of a path is quoted.

A mention is reported only where a variable would surely expand to the same text. So none is
reported in a comment, in a quoted here-document, or in what follows the script's last command.
"""

import re
from contextlib import suppress
from typing import Literal

import msgspec

Quoting = Literal["none", "double", "single"]

_BLANK = re.compile(r"([ \t]|\\\n)+|#[^\n]*")
_HERE_DOCUMENT = re.compile(r"\d*<<(?!<)(-?)[ \t]*")
_REDIRECTION = re.compile(r"(\d*|\{\w+\})(<<<|[<>]&|>>|>\||<>|&>>?|[<>])(?!\()[ \t]*")
_OPERATOR = re.compile(r";;&?|;&|&&|\|[|&]?|[;&\n()]")
_NESTED_COMMANDS = re.compile(r"[$<>]\(")
_PARENTHESES = re.compile(r"\$\(\(|[?*+@!]\(")  # Arithmetic, and bash's extended patterns.
_PARAMETER = re.compile(r"\$\{(?:\w+(?:(?P<value>:?[-=+?])|(?P<pattern>##?|%%?)))?")
_BACKTICKS = re.compile(r"`(\\.|[^\\`])*`", re.DOTALL)
_INERT = re.compile(r"\\.|\$[$/]", re.DOTALL)
_ESCAPED_STRING = re.compile(r"\$'(\\.|[^\\'])*'", re.DOTALL)
_CLOSERS = {"if": "fi", "while": "done", "until": "done", "{": "}"}
_BEFORE_A_COMMAND = ("then", "else", "elif", "do", "!", "time")


class ShellCommand(msgspec.Struct, frozen=True):
    words: tuple[str, ...]  # As written, with their quotes.
    end: int


class ParsedScript(msgspec.Struct, frozen=True):
    first_command: int
    mentions: dict[int, Quoting]
    commands: list[ShellCommand]


class _Unreadable(Exception):
    pass


def read_script(text: str, path: re.Pattern[str]) -> ParsedScript | None:
    """Find where `path` is mentioned. Return None if quotes or compound commands are left open."""
    start = 0
    while found := _BLANK.match(text, start) or re.compile("\n").match(text, start):
        start = found.end()
    reader = _ScriptReader(text, path, start, len(text), {})
    with suppress(_Unreadable):
        return ParsedScript(start, reader.mentions, reader.commands())
    return None


class _ScriptReader:
    def __init__(
        self, text: str, path: re.Pattern[str], at: int, end: int, mentions: dict[int, Quoting]
    ) -> None:
        self.text, self.path, self.at, self.end = text, path, at, end
        self.mentions = mentions
        self._here_documents: list[tuple[str, bool]] = []  # Delimiters, and if tabs are stripped.

    def commands(self, is_nested: bool = False) -> list[ShellCommand]:
        """Read up to the `)` that ends nested commands, or else up to the last command."""
        commands: list[ShellCommand] = []
        words: list[str] = []
        awaited: list[str] = []  # What closes each compound command that is open.
        is_chained = False
        while self.at < self.end:
            if self._take(_BLANK) or self._redirection():
                continue
            if self.text.startswith("((", self.at) and words in ([], ["for"]):
                self._parentheses()
                words.append("(())")
            elif found := self._take(_OPERATOR):
                if found[0] == "\n":
                    self._here_document_bodies()
                if found[0] == "\n" and words[:1] == ["case"]:
                    continue
                if words:
                    commands.append(ShellCommand(tuple(words), self.at))
                    always_runs = not (is_nested or awaited or is_chained) and found[0] in "\n;"
                    if always_runs and _ends_the_script(words):
                        return commands
                if words or found[0] != "\n":
                    is_chained = found[0] in ("&&", "||", "|", "|&")
                words = []
                if found[0] == ")" and is_nested and not awaited:
                    return commands
                _follow_operator(found[0], awaited)
            else:
                words = _follow_word([*words, self._word()], awaited)
        if awaited or is_nested:
            raise _Unreadable
        return [*commands, ShellCommand(tuple(words), self.at)]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at, self.end):
            self.at = found.end()
        return found

    def _peek(self) -> str:
        if self.at >= self.end:
            raise _Unreadable
        return self.text[self.at]

    def _part(self, start: int, end: int) -> "_ScriptReader":
        return _ScriptReader(self.text, self.path, start, end, self.mentions)

    def _redirection(self) -> bool:
        if found := self._take(_HERE_DOCUMENT):
            self._here_documents.append((self._word(), bool(found[1])))
        elif found := self._take(_REDIRECTION):
            self._word()
        return bool(found)

    def _here_document_bodies(self) -> None:
        delimiters, self._here_documents = self._here_documents, []
        for delimiter, strips_tabs in delimiters:
            bare = re.sub(r"""['"\\]""", "", delimiter)
            indent = "\t*" if strips_tabs else ""
            last_line = re.compile(f"(?m)^{indent}{re.escape(bare)}$")
            if not (found := last_line.search(self.text, self.at, self.end)):
                raise _Unreadable
            body = self._part(self.at, found.start())
            while bare == delimiter and body.at < body.end:
                body._expansion_or_text("double")
            self.at = found.end()
            self._take(re.compile("\n"))

    def _word(self) -> str:
        start = self.at
        while self.at < self.end:
            if _PARENTHESES.match(self.text, self.at):
                self._parentheses()
            elif self._take(_NESTED_COMMANDS):
                self.commands(is_nested=True)
            elif self._peek() in " \t\n;&|()<>":
                break
            else:
                self._unquoted()
        if self.at == start:
            raise _Unreadable
        return self.text[start : self.at]

    def _unquoted(self) -> None:
        if self._peek() == "'":
            self.at += 1
            while self._peek() != "'":
                self._text("single")
            self.at += 1
        elif self._peek() == '"':
            self.at += 1
            while self._peek() != '"':
                self._expansion_or_text("double")
            self.at += 1
        elif not self._take(_ESCAPED_STRING):
            self._expansion_or_text("none")

    def _expansion_or_text(self, quoting: Quoting) -> None:
        if self.text.startswith("$((", self.at):
            self._parentheses()
        elif self.text.startswith("$(", self.at):
            self.at += 2
            self.commands(is_nested=True)
        elif found := self._take(_PARAMETER):
            self._parameter(found, quoting)
        elif found := self._take(_BACKTICKS):
            if "\\" not in found[0]:  # Shells disagree on what a backslash does there.
                self._part(found.start() + 1, found.end() - 1).commands()
        elif not self._take(_INERT):
            self._text(quoting)

    def _parameter(self, opening: re.Match[str], quoting: Quoting) -> None:
        """Read the rest of a `${...}`. Only a default or a pattern to trim may hold a mention."""
        is_quoted = quoting == "double" and not opening["pattern"]
        inner = _ScriptReader(self.text, self.path, self.at, self.end, {})
        while inner._peek() != "}":
            if is_quoted and inner._peek() != '"':
                inner._expansion_or_text("double")
            else:
                inner._unquoted()
        if opening["value"] or opening["pattern"]:
            self.mentions |= inner.mentions
        self.at = inner.at + 1

    def _text(self, quoting: Quoting) -> None:
        start = self.at
        if self._take(self.path):
            self.mentions[start] = quoting
        else:
            self.at += 1

    def _parentheses(self) -> None:
        self.at, depth = self.text.index("(", self.at) + 1, 1
        while depth:
            depth += {"(": 1, ")": -1}.get(self._peek(), 0)
            self.at += 1


def _ends_the_script(words: list[str]) -> bool:
    return words[0] == "exit" or (words[0] == "exec" and len(words) > 1)


def _follow_operator(operator: str, awaited: list[str]) -> None:
    if awaited[-1:] == ["pattern"]:
        if operator == ")":
            awaited[-1] = "esac"
    elif operator == "(":
        awaited.append(")")
    elif operator == ")":
        _close(")", awaited)
    elif operator.startswith((";;", ";&")):
        _close("esac", awaited)
        awaited.append("pattern")


def _follow_word(words: list[str], awaited: list[str]) -> list[str]:
    """Keep track of compound commands. Returns the words that the next one would follow."""
    if awaited[-1:] == ["pattern"]:
        if words == ["esac"]:
            awaited.pop()
        return []
    match words:
        case ["case", _, "in"]:
            awaited.append("pattern")
        case ["for" | "select"]:
            awaited.append("done")
            return words
        case ["function", _, "{"]:
            awaited.append("}")
        case [word] if word in _CLOSERS:
            awaited.append(_CLOSERS[word])
        case ["fi" | "done" | "esac" | "}" as word]:
            _close(word, awaited)
        case ["for", _, "do"]:
            pass
        case [word] if word in _BEFORE_A_COMMAND:
            pass
        case _:
            return words
    return []


def _close(word: str, awaited: list[str]) -> None:
    if awaited[-1:] != [word]:
        raise _Unreadable
    awaited.pop()
