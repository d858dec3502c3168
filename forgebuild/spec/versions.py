"""Recipes' versions: their order, bounds such as `>=3.8,<3.11`, and which one a request means."""

import operator
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.version import Version

_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_RELEASE = r"\d+(?:\.\d+)*"
_BOUND = rf"\s*(<=?|>=?|==|!=)\s*({_RELEASE})\s*"
BOUNDS = rf"{_BOUND}(,{_BOUND})*"


def is_range(wanted: str) -> bool:
    return bool(re.fullmatch(BOUNDS, wanted))


def is_numbered(version: str) -> bool:
    """Tell a version from a branch's name, such as `main` or `r1.13_for_a64fx`."""
    return bool(re.match(r"v?\d", version))


@cache
def order(version: str) -> tuple["Version", str]:
    """Return the key that sorts versions as `packaging` does.

    One that it cannot read, such as 1.1.1w, is placed by its first number and then by its text.
    """
    from packaging.version import InvalidVersion, Version

    # To `packaging`, a last letter would make 1.1.1a a pre-release. Debian spells 1.0rc1 with a ~.
    if not re.search(r"\d[a-z]$", version):
        with suppress(InvalidVersion):
            return Version(version.replace("~", "-")), ""
    found = re.search(_RELEASE, version)
    return Version(found[0] if found else "0"), version


def matches(version: str, wanted: str) -> bool:
    """Tell whether `version` is the one wanted, or lies within the wanted bounds.

    A version is cut to its bound's length, so that 3.9.18 is ==3.9 and <=3.9. A branch counts as
    the release in its name, so that what a recipe says of 1.13 holds for `r1.13_for_a64fx`.
    """
    if not is_range(wanted):
        return version == wanted
    for sign, bound in re.findall(_BOUND, wanted):
        limit = _release(bound)
        padded = _release(version) + (0,) * len(limit)
        if not _OPERATORS[sign](padded[: len(limit)], limit):
            return False
    return True


def satisfies(version: str, request: str, known: Collection[str] = ()) -> bool:
    """Tell whether `version` will do for `name@request`.

    A request such as 3.13 means that series, unless it is itself one of the `known` versions.
    """
    if request not in known and re.fullmatch(_RELEASE, request):
        return is_numbered(version) and matches(version, f"=={request}")
    return matches(version, request)


def best_version(known: Sequence[str], requests: Sequence[str]) -> str | None:
    """Choose among a recipe's versions, of which the first is its default.

    Bounds keep the default if it fits. Otherwise the newest wins, and any release wins over a
    pre-release. A branch is taken only by its name.
    """
    fitting = [v for v in known if all(satisfies(v, request, known) for request in requests)]
    if known[0] in fitting and all(map(is_range, requests)):
        return known[0]
    candidates = [version for version in fitting if is_numbered(version) or version in requests]
    if not candidates:
        return None
    releases = [version for version in candidates if not order(version)[0].is_prerelease]
    newest = max(releases or candidates, key=order)
    plain = newest.partition("+")[0]  # 1.13.1+dfsg is another build of 1.13.1, and no newer.
    return plain if plain in candidates else newest


def _release(version: str) -> tuple[int, ...]:
    return order(version)[0].release
