"""The JSON Schema of each kind of file that users write."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import msgspec

from forgebuild.spec.config import ConfigFile
from forgebuild.spec.fields import Table
from forgebuild.spec.issues import IssueFile
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Recipe
from forgebuild.spec.stack import Stack
from forgebuild.spec.suite import SuiteFile

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
KINDS = {
    "recipe": Recipe,
    "stack": Stack,
    "profile": Profile,
    "known-issues": IssueFile,
    "suite": SuiteFile,
    "config": ConfigFile,
}


def schema_text(kind: str) -> str:
    """Return the schema, with each key's meaning as its description."""
    schema = msgspec.json.schema(KINDS[kind])
    for table in _subclasses(Table):
        if definition := schema["$defs"].get(table.__name__):
            keys = documented_keys(table)
            for field in msgspec.structs.fields(table):
                definition["properties"][field.encode_name]["description"] = keys[field.name][1]
    text = json.dumps({"$schema": _DIALECT} | schema, indent=2)
    return text.replace(r"\\Z", "$")  # Python's end of text, in JavaScript's spelling.


def documented_keys(table: type) -> dict[str, tuple[type, str]]:
    """Return for each field the class that defines it, and the docstring that stands below it.

    Python keeps no such docstring, so they cost nothing at start-up, and are read from the source.
    """
    keys: dict[str, tuple[type, str]] = {}
    for owner in table.__mro__[: table.__mro__.index(Table)]:
        body = _class_bodies(owner.__module__)[owner.__name__]
        for statement, following in pairwise([*body, None]):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(meaning))):
                    keys.setdefault(name, (owner, " ".join(meaning.split())))
                case ast.AnnAssign(ast.Name(name)), _:
                    keys.setdefault(name, (owner, ""))
    return keys


@cache
def _class_bodies(module: str) -> dict[str, list[ast.stmt]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node.body for node in tree.body if isinstance(node, ast.ClassDef)}


def _subclasses(table: type[Table]) -> Iterator[type[Table]]:
    for subclass in table.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
