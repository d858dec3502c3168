import click

from forgebuild.cli.text import json_option, print_json, print_table
from forgebuild.prefix.ship.site import PublishedVersion, published_versions
from forgebuild.system.files import real_path
from forgebuild.system.units import size

_HEADING = ("MODULE", "STATE", "SIZE", "PUBLISHED", "BY", "PROFILE", "LEVEL", "COMPILER")


@click.command("published")
@click.argument("root")
@json_option
def command(root: str, as_json: bool) -> None:
    """List the versions that are published under a site's ROOT."""
    versions = published_versions(real_path(root))
    if as_json:
        print_json({"versions": versions})
    else:
        print_table([_HEADING, *map(_cells, versions)])


def _cells(each: PublishedVersion) -> tuple[str, ...]:
    module, day = f"{each.stack}/{each.version}", each.published[:10]
    built_with = (each.profile, each.optimize, each.compiler)
    return module, each.state, size(each.size), day, each.owner, *built_with
