"""The JSON Schema of each kind of file that users write."""

import json

import msgspec

from forgebuild.spec.config import ConfigFile
from forgebuild.spec.issues import IssueFile
from forgebuild.spec.profile import Profile
from forgebuild.spec.recipe import Recipe
from forgebuild.spec.stack import Stack
from forgebuild.spec.suite import SuiteFile

KINDS = {
    "recipe": Recipe,
    "stack": Stack,
    "profile": Profile,
    "known-issues": IssueFile,
    "suite": SuiteFile,
    "config": ConfigFile,
}


def schema_text(kind: str) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    text = json.dumps(schema | msgspec.json.schema(KINDS[kind]), indent=2)
    return text.replace(r"\\Z", "$")  # Python's end of text, in JavaScript's spelling.
