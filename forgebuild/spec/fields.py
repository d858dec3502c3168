"""Field types that recipes, stacks and profiles share."""

import re
from typing import Annotated, Literal, TypeVar

import msgspec

from forgebuild.spec.versions import BOUNDS
from forgebuild.system.errors import InputError


def _text(pattern: str, meaning: str) -> msgspec.Meta:
    PATTERN_MEANINGS[pattern] = meaning
    return msgspec.Meta(pattern=pattern)


PATTERN_MEANINGS: dict[str, str] = {}
_WORD = r"[A-Za-z0-9][A-Za-z0-9._+-]*"

Name = Annotated[str, _text(rf"^{_WORD}\Z", "letters, digits and . _ + - only")]
Dependency = Annotated[
    str,
    _text(rf"^{_WORD}(@{_WORD}|@{BOUNDS})?\Z", "a recipe's name, name@version or name@>=1,<2"),
]
Sha256 = Annotated[str, _text(r"^[0-9a-fA-F]{64}\Z", "64 hexadecimal digits")]
VariableName = Annotated[str, _text(r"^[A-Za-z_][A-Za-z0-9_]*\Z", "a shell variable's name")]
OptionName = Annotated[str, _text(r"^[a-z][a-z0-9_-]*\Z", "a name in lower case")]
WheelName = Annotated[str, _text(r"^[\w.+!-]+\.whl\Z", "the name of a .whl file")]
Word = Annotated[
    str, _text(r"^[\w/][\w.,:/@+-]*\Z", "one word of letters, digits and . , : / @ + -")
]
PublicKey = Annotated[
    str,
    _text(
        r"^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}( .*)?\Z",
        "the line in an Ed25519 key's .pub file, which starts with ssh-ed25519",
    ),
]
Cpe = Annotated[str, _text(r"^[\w.-]+:[\w.-]+\Z", "a vendor and a product, such as tukaani:xz")]
Directive = Annotated[str, _text(r"^-[^\x00-\x1f]*\Z", "one line that starts with -")]
Duration = Annotated[
    str, _text(r"^(\d+:[0-5]\d:[0-5]\d|\d+(\.\d+)?[smh])\Z", "a time such as 45m or 02:30:00")
]
VersionBounds = Annotated[
    str,
    _text(rf"^({BOUNDS}|[A-Za-z][\w.-]*)\Z", "bounds such as >=3.8,<3.11, or a word"),
]
Inside = Annotated[
    str, _text(r"^(?!/)(?!(.*/)?\.\.(/|\Z))", "a relative path that does not use ..")
]

Level = Literal["debug", "none", "release", "fast"]
LEVELS: tuple[Level, ...] = ("debug", "none", "release", "fast")
Family = Literal["gcc", "clang", "fujitsu"]
Blas = Literal["openblas", "mkl", "ssl2"]
SchedulerName = Literal["slurm", "pjm"]
OptionValue = bool | int | str


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A TOML table, in which an unknown key is an error."""


class SoftValue(Table, frozen=True, kw_only=True):
    """A value for `activate` to set in another way than outright. Give one of the two."""

    default: str | None = None
    """The value, which is set only if the user has not set the variable."""
    prepend: str | None = None
    """What goes in front of the variable's value, with a colon between."""

    def __post_init__(self) -> None:
        if (self.default is None) == (self.prepend is None):
            raise ValueError("give either default or prepend")


class Rule(Table, frozen=True, kw_only=True):
    """Versions that go together. Each name is a stage's, or a profile's fact or probed variable."""

    condition: dict[str, VersionBounds] = msgspec.field(name="if", default_factory=dict)
    """The rule applies only if each of these names has such a version, or is this word."""
    any: tuple[dict[str, VersionBounds], ...]
    """At least one of these tables must hold. Each is written like `if`."""
    reason: str
    """Why the versions do not go together, for the error."""
    remedy: str
    """What the user should do about it."""


RunSettings = dict[VariableName, str | SoftValue]


def refuse_self_reference(settings: RunSettings, origin: object) -> None:
    for name, value in settings.items():
        if isinstance(value, str) and re.search(rf"\$\{{?{name}\b", value):
            raise InputError(
                f"{origin}: in [activate], ${name} would stay plain text",
                f'To add to it, write {name} = {{ prepend = "..." }}.',
            )


Item = TypeVar("Item")


def several(value: Item | tuple[Item, ...]) -> tuple[Item, ...]:
    return value if isinstance(value, tuple) else (value,)


def split_request(request: str) -> tuple[str, str | None]:
    name, _, version = request.partition("@")
    return name, version or None
