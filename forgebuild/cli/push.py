import sys

import click

from forgebuild.cli.request import Request, takes_stack
from forgebuild.cli.signals import stop_on_signals
from forgebuild.engine.status import stage_statuses
from forgebuild.sources.access import Access
from forgebuild.store.remote.cache import open_remote
from forgebuild.store.remote.push import push_stages
from forgebuild.system.errors import ForgeError
from forgebuild.system.files import user_path


@click.command("push")
@takes_stack
@click.option("--remote", required=True, metavar="NAME|DIR", help="A Conan remote, or a folder.")
@click.option("--sign", metavar="KEY", help="Sign with this OpenSSH Ed25519 private key file.")
def command(request: Request, remote: str, sign: str | None) -> None:
    """Share STACK's finished stages, for `build --remote` to take."""
    key = None
    if sign:
        from forgebuild.store.remote.signing import SigningKey

        key = SigningKey.read(user_path(sign), _ask_passphrase)
    stop = stop_on_signals()
    target = open_remote(remote, Access.of(request.plan.profile), request.home)
    state = request.known_state() or request.state()
    with request.home.in_use(stop):
        done = [
            name for name, standing in stage_statuses(state).items() if standing.state == "done"
        ]
        if not done:
            raise ForgeError(
                f"{request.plan.name} has no finished stage with these settings",
                "Build it first, or give the options that the build had.",
            )
        builds = [state.built[name] for name in done]
        for line in push_stages(target, state.store, builds, key, stop):
            click.echo(line)
    if unfinished := [name for name in request.plan.stages if name not in done]:
        click.echo(f"not finished, so not pushed: {', '.join(unfinished)}", err=True)


def _ask_passphrase() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\n")
    return str(click.prompt("The key's passphrase", hide_input=True, err=True))
