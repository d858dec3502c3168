"""Why requirements cannot be met, and what to do: each cause has a remedy of its own."""

from collections.abc import Sequence

from forgebuild.pip.policy import ANOTHER_PYTHON, FOR_ANOTHER_MACHINE, Policy
from forgebuild.pip.release import Need
from forgebuild.system.errors import ForgeError

# Asked for by a release that cannot be used at all, so that the search passes it over. The need's
# asker says why, and its specifier holds the Python that it wants, if that is the reason.
UNUSABLE = "<unusable>"
_MOST_SHOWN = 8
_NEWEST_SHOWN = 5


class Unresolvable(ForgeError):
    """No choice of releases meets the requirements."""

    def __init__(self, problem: str, details: Sequence[str], hint: str) -> None:
        if details[_MOST_SHOWN:]:
            details = [*details[: _MOST_SHOWN - 2], "...", *details[-2:]]
        super().__init__("\n  ".join([f"{problem}:", *details]) if details else problem, hint)
        self.summary = f"{details[0]}, and {problem}" if details else problem


def at_odds(needs: Sequence[Need], policy: Policy) -> list[Need]:
    """Return those needs, of one package that has no candidate, which the conflict rests on."""
    bounded = {(n.specifier, n.exactly): n for n in reversed(needs) if n.specifier or n.exactly}
    kept = list(reversed(bounded.values())) or [needs[-1]]
    if needs[0].name == UNUSABLE:
        return kept
    for need in list(kept):
        others = [each for each in kept if each is not need]
        if others and not any(policy.candidates(need.name, others)):
            kept = others
    return kept


def explain(conflicts: Sequence[Sequence[Need]], policy: Policy) -> Unresolvable:
    """Describe the conflicts that ruled out each release of a package, newest first.

    That the newest releases are for another Python is seldom why no release fits.
    """
    first = next((needs for needs in conflicts if needs[0].name != UNUSABLE), conflicts[0])
    name = first[0].name
    if name == UNUSABLE and first[0].specifier:
        problem = f"{first[0].asker} needs Python {first[0].specifier}, and this is {policy.target}"
        return Unresolvable(problem, (), ANOTHER_PYTHON)
    if name == UNUSABLE:
        return Unresolvable(first[0].asker, (), "Choose another version of it.")
    constraints = [need for need in policy.constraints(name) if need.specifier]
    related = [need for needs in conflicts for need in needs if need.name == name]
    details = dict.fromkeys(f"{need.asker} needs {need}" for need in (*related, *constraints))
    problem, remedy = _cause(name, [*first, *constraints], policy)
    return Unresolvable(problem, list(details), remedy)


def _cause(name: str, needs: Sequence[Need], policy: Policy) -> tuple[str, str]:
    fixed = policy.fixed(name, needs)
    if fixed and fixed.stage:
        return (
            f"the stack has {name}=={fixed.version}, from its stage {fixed.stage}",
            f"Choose versions that accept it, or give [recipe.{fixed.stage}] another version.",
        )
    listed = {fixed.version: [fixed]} if fixed else policy.finder.listed(name)
    if not listed and policy.finder.is_offline:
        return (
            f"the lock has no fitting {name}, and --offline allows no index",
            "Run `forgebuild fetch` where there is a network, or build once without --offline.",
        )
    if not listed:
        return (
            f"no index has a package named {name}",
            "Check the name. For a private one, add --extra-index-url or --find-links to the list. "
            "If a recipe installs it, name it in that recipe's `provides`.",
        )
    for need in needs:
        if not fixed and not any(map(need.admits, listed)):
            newest = ", ".join(reversed(list(listed)[:_NEWEST_SHOWN]))
            return f"there is no {need}", f"The newest versions are {newest}."
    fitting = [r for files in listed.values() for r in files if all(n.accepts(r) for n in needs)]
    objections = [(release, why) for release in fitting if (why := policy.objection(release))]
    if usable := [release for release in fitting if not policy.objection(release)]:
        if all(release.link and release.link.is_yanked for release in usable):
            return f"{usable[0]} was yanked", f"To take it anyway, pin {name}=={usable[0].version}."
        if policy.options.maturity_of(name) == "only-final":
            return f"{usable[0]} is ruled out by --only-final", "Remove that option for it."
    if usable or not fitting:
        return (
            f"no version of {fixed or name} meets all that is asked of it",
            "Loosen one of these, or choose another version of a package that asks for it.",
        )
    # The file that came closest: one for this machine, if there is any.
    release, objection = min(objections, key=lambda pair: pair[1] == FOR_ANOTHER_MACHINE)
    problem = f"no file of {name} fits {policy.target}; {release.file} {objection.reason}"
    return problem, objection.remedy
