"""Looking after the state folder and the defaults."""

import sys

import click

from forgebuild.cli.options import data_area_option, json_option
from forgebuild.cli.output import print_json, print_table, say
from forgebuild.system.units import size

commands = click.Group()


@commands.command()
@data_area_option
@json_option
def store(profile: str | None, as_json: bool) -> None:
    """List the finished stages, with their sizes and what uses them."""
    from forgebuild.spec.selection import select_profile
    from forgebuild.store.usage import stored_builds, total_size
    from forgebuild.system.home import Home

    home = Home.locate(select_profile(profile).data_area)
    builds = stored_builds(home)
    if as_json:
        print_json({"store": str(home.store), "size": total_size(builds), "builds": builds})
        return
    rows = [("STAGE", "VERSION", "KEY", "SIZE", "BUILT", "OWNER", "USED BY")]
    for build in builds:
        amount = "damaged" if build.size is None else size(build.size)
        day, users = build.finished[:10], ", ".join(build.used_by) or "nothing"
        rows.append((build.name, build.version, build.key[:12], amount, day, build.owner, users))
    if builds:
        print_table(rows)
    click.echo(f"{size(total_size(builds))} in {home.store}")


@commands.command()
@click.option("--work", is_flag=True, help="Also the work trees of finished stages in use.")
@click.option("--unfinished", is_flag=True, help="Also the objects of unfinished stages.")
@click.option("--downloads", is_flag=True, help="Also downloads and git mirrors.")
@click.option("--cache", is_flag=True, help="Also all of the compile cache.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-y", "--yes", is_flag=True, help="Remove it without asking.")
@click.option("--profile", metavar="NAME|FILE", help="For its data area and its compile cache.")
def gc(profile: str | None, dry_run: bool, yes: bool, **also: bool) -> None:
    """Free space in the state folder, after showing what would go.

    What a stack last used stays, and so does what any existing prefix was built from.
    """
    from forgebuild.engine.garbage import GcOptions, find_garbage, remove_garbage
    from forgebuild.spec.selection import select_profile
    from forgebuild.system.stop import Stop

    options = GcOptions(select_profile(profile), **also)
    found = find_garbage(options)
    for note in found.notes:
        say(note)
    if not found.items:
        click.echo("There is nothing to remove.")
        return
    print_table([(item.kind, size(item.size), item.name) for item in found.items])
    total = size(sum(item.size for item in found.items))
    if not dry_run and (yes or _confirm(f"Remove these {total}?")):
        click.echo(f"Freed {size(remove_garbage(options, found.items, Stop()))}.")
    else:
        click.echo(f"Nothing was removed. `forgebuild gc --yes` with these options frees {total}.")


def _confirm(question: str) -> bool:
    return sys.stdin.isatty() and click.confirm(question, err=True)


@commands.command()
@json_option
def config(as_json: bool) -> None:
    """Show each default, and where it came from.

    Defaults are the user's, the site's, the system's or built in.
    """
    from msgspec.structs import asdict

    from forgebuild.spec.catalog import whole_config

    found = whole_config()
    settings = sorted(found.settings, key=lambda setting: setting.name)
    if as_json:
        records = [asdict(each) | {"overridden": found.is_overridden(each)} for each in settings]
        files = {level: str(file) for level, file in found.files.items()}
        print_json({"files": files, "settings": records})
        return
    rows = [("SETTING", "VALUE", "FROM")]
    for each in settings:
        origin = f"{each.origin} (overridden)" if found.is_overridden(each) else each.origin
        rows.append((each.name, each.value, origin))
    print_table(rows)
    click.echo()
    for level, file in found.files.items():
        click.echo(f"The {level}'s file: {file}{'' if file.exists() else ' (none)'}")
