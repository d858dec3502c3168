"""Writes docs/reference/ from the commands' parser and the files' schemas.

Run it with `make reference`. An option's meaning is its `help`, and a key's is the docstring below
its field, in forgebuild/spec/.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
import tomlkit
from msgspec import inspect

from forgebuild.cli.groups import summary_of
from forgebuild.cli.main import SECTIONS, main
from forgebuild.spec.recipe import Condition, EarlyTrial, Requirement
from forgebuild.spec.schema import KINDS, documented_keys

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by docs/write_reference.py. Edit the code, then run `make reference`. -->"
SHARED_OPTIONS = ("--profile", "--optimize", "--set")
TITLES = {
    "recipe": "Recipe keys",
    "stack": "Stack keys",
    "profile": "Profile keys",
    "known-issues": "Known-issue keys",
    "suite": "Test-suite keys",
    "config": "Configuration keys",
}
# For tables that stand in several places. Any other is headed as it is written in a file.
HEADINGS = {
    Requirement: "`[[requires]]` and `[host]`",
    EarlyTrial: "`early_trial`",
    Condition: "`if`",
}
PLAIN_TYPES = {
    inspect.StrType: "text",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
}


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    keys = KeyPages()
    found = {f"{kind}.md": (TITLES[kind], keys.page(kind)) for kind in KINDS}
    found["commands.md"] = ("Commands", list(command_page()))
    return {
        name: "\n\n".join([f"# {title}", NOTICE, *blocks]) + "\n"
        for name, (title, blocks) in found.items()
    }


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(map(as_cell, row)) for row in (heading, ["---"] * len(heading), *rows)]
    return "\n".join(f"| {line} |" for line in lines)


def as_cell(text: str) -> str:
    """Escape what would end the cell, or would pass for HTML outside backticks."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [part.replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts).replace("|", r"\|")


def paragraphs(text: str) -> list[str]:
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n") if paragraph.strip()]


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def command_page() -> Iterator[str]:
    yield from paragraphs(main.help or "")[1:]
    yield table(
        ["To", "Command", "Which does"],
        [
            [title, f"[`{name}`](#{name})", summary_of(command)]
            for title, section in SECTIONS.items()
            for name, command in section.commands.items()
        ],
    )
    yield "## Shared options"
    yield "These decide what is built."
    yield option_table([o for o in options_of(main.commands["build"]) if is_shared(o)])
    for name, command in main.commands.items():
        yield from command_section(name, command)


def command_section(name: str, command: click.Command) -> Iterator[str]:
    yield f"## {name}"
    if isinstance(command, click.Group):
        yield from paragraphs(command.help or "")
        for inner_name, inner in command.commands.items():
            yield from command_section(f"{name} {inner_name}", inner)
        return
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    yield f"    forgebuild {name} {usage}"
    yield from paragraphs(command.help or "")
    options = options_of(command)
    if sum(map(is_shared, options)) == len(SHARED_OPTIONS):
        options = [option for option in options if not is_shared(option)]
        yield "It takes the [shared options](#shared-options)."
    if options:
        yield option_table(options)


def options_of(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def is_shared(option: click.Option) -> bool:
    return option.opts[0] in SHARED_OPTIONS


def option_table(options: list[click.Option]) -> str:
    rows = []
    for option in options:
        if not option.help:
            raise SystemExit(f"the option {option.opts[0]} has no help")
        usage, meaning = option.get_help_record(click.Context(main)) or ("", "")
        rows.append([f"`{usage}`", meaning + (" It may be repeated." if option.multiple else "")])
    return table(["Option", "Meaning"], rows)


class Link(msgspec.Struct, frozen=True):
    heading: str
    address: str


class KeyPages:
    """Describes each kind of table once, where it is first met, and links to it from elsewhere."""

    def __init__(self) -> None:
        self._links: dict[type, Link] = {}  # To the section of each kind of table.
        self._described: dict[tuple[type, str], Link] = {}  # For each class and key.
        self._waiting: list[tuple[str, str, inspect.StructType]] = []
        self._file = ""

    def page(self, kind: str) -> list[str]:
        self._file = f"{kind}.md"
        blocks = [f"`forgebuild schema {kind}` prints the same as a JSON Schema, for an editor."]
        self._link_to(inspect.type_info(KINDS[kind]), "", "Top level")
        while self._waiting:
            blocks += self._section(*self._waiting.pop(0))
        return [block.replace(f"]({self._file}#", "](#") for block in blocks]

    def _link_to(self, struct: inspect.StructType, path: str, heading: str) -> Link:
        """Return the link to a table's section, which is written later if this is the first."""
        if struct.cls not in self._links:
            heading = HEADINGS.get(struct.cls, heading)
            self._links[struct.cls] = Link(heading, f"{self._file}#{anchor(heading)}")
            self._waiting.append((heading, path, struct))
        return self._links[struct.cls]

    def _section(self, heading: str, path: str, struct: inspect.StructType) -> list[str]:
        keys = documented_keys(struct.cls)
        rows, elsewhere = [], {}
        for field in sorted(struct.fields, key=lambda field: list(keys).index(field.name)):
            owner, meaning = keys[field.name]
            if not meaning:
                raise SystemExit(f"{owner.__name__}.{field.name} needs a docstring below it")
            name = f"`{field.encode_name}`"
            if link := self._described.get((owner, field.name)):
                elsewhere.setdefault(link, []).append(name)
                continue
            self._described[owner, field.name] = self._links[struct.cls]
            kind = self._type(field.type, f"{path}.{field.encode_name}".lstrip("."))
            rows.append([name, kind, default_of(field), meaning])
        blocks = [f"## {heading}", *paragraphs(struct.cls.__doc__ or "")[:1]]
        if rows:
            blocks.append(table(["Key", "Type", "Default", "Meaning"], rows))
        for link, names in elsewhere.items():
            place = f"[{link.heading}]({link.address})"
            blocks.append(f"It takes these keys as under {place}: {', '.join(names)}.")
        return blocks

    def _type(self, kind: inspect.Type, path: str, *, in_list: bool = False) -> str:
        match kind:
            case inspect.StructType():
                link = self._link_to(kind, path, f"`[[{path}]]`" if in_list else f"`[{path}]`")
                return f"[table]({link.address})"
            case inspect.UnionType(types=members):
                real = [each for each in members if not isinstance(each, inspect.NoneType)]
                return " or ".join(self._type(each, path, in_list=in_list) for each in real)
            case inspect.VarTupleType(item_type=item):
                return f"list of {self._type(item, path, in_list=True)}"
            case inspect.DictType(value_type=value):
                return f"map to {self._type(value, f'{path}.NAME')}"
            case inspect.LiteralType(values=values):
                return ", ".join(f"`{value}`" for value in values)
        return PLAIN_TYPES[type(kind)]


def default_of(field: inspect.Field) -> str:
    """Return the default in TOML, unless it is empty."""
    if field.required:
        return "required"
    value = field.default
    if value in (msgspec.NODEFAULT, None, "", ()) or isinstance(value, msgspec.Struct):
        return ""
    return f"`{tomlkit.item(value).as_string()}`"


if __name__ == "__main__":
    for file, page in pages().items():
        (FOLDER / file).write_text(page)
