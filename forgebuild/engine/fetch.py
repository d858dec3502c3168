"""Fetching for many stages at once. It needs no compiler, so a login node can do it."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from forgebuild.sources.downloads import file_name
from forgebuild.sources.fetcher import Fetcher
from forgebuild.spec.stage import Archive, Repository, Stage
from forgebuild.system.errors import ForgeError, Stopped
from forgebuild.system.events import Emit, StageIdle, StepStarted, download_progress
from forgebuild.system.stop import Stop

_PARALLEL_FETCHES = 4


def fetch_sources(
    stages: Iterable[Stage], fetcher: Fetcher, emit: Emit, stop: Stop, *, update: bool = False
) -> None:
    """Try them all, and then name every one that is missing."""

    def fetch(name: str, part: Archive | Repository) -> str | None:

        def say(text: str) -> None:
            emit(StepStarted(name, text))

        stop.check()
        say(f"fetch {part.ref if isinstance(part, Repository) else file_name(part)}")
        try:
            fetcher.fetch(part, download_progress(name, emit, stop), update=update, say=say)
        except Stopped:
            raise
        except ForgeError as error:
            return f"{name}: fetch failed: {error.message}\n  {error.hint}"
        finally:
            emit(StageIdle(name))
        return None

    with ThreadPoolExecutor(_PARALLEL_FETCHES) as threads:
        fetches = [
            threads.submit(fetch, stage.name, part)
            for stage in stages
            for placed in stage.sources
            for part in fetcher.parts(placed.source)
            if not fetcher.has_intact(part)
        ]
    if failures := [failure for each in fetches if (failure := each.result())]:
        count = f"{len(failures)} sources are" if len(failures) > 1 else "1 source is"
        raise ForgeError(
            "\n".join([f"{count} missing:", *failures]),
            "On a machine with a network, `forgebuild fetch STACK --mirror DIR` collects them all.",
        )
