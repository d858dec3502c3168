"""How the cost grows with the number of stages, of files, and the size of a log."""

from pathlib import Path
from tempfile import TemporaryDirectory

from timing import timed


def write_stages(folder: Path, count: int) -> None:
    """Ten deep: each needs one of the layer before."""
    for number in range(count):
        needs = [f"s{number - 1}"] if number % 10 else []
        write_script(folder, f"s{number}", f'echo > "$PREFIX/s{number}"', needs)
    write_script(folder, "all", ":", [f"s{number}" for number in range(count)])


def write_files(folder: Path, count: int) -> None:
    fill = "mkdir $n; (cd $n; seq 1000 | xargs touch)"
    write_script(
        folder, "all", f'cd "$PREFIX"; for n in $(seq {count // 1000}); do {fill}; done', []
    )


def write_log(folder: Path, megabytes: int) -> None:
    line = "cc -O2 -fPIC -I../include -DNDEBUG -Wall -Wextra -o objects/unit.o -c sources/unit.c"
    write_script(folder, "all", f"head -c {megabytes}M < <(yes -- {line})", [])


def write_script(folder: Path, name: str, install: str, needs: list[str]) -> None:
    (folder / f"recipes/{name}.toml").write_text(
        f'name = "{name}"\nversion = "1"\ndepends = {needs}\n'
        f"build = {{ system = 'script', install = '''{install} ''' }}\n"
    )


def measure_scale(scratch: Path, share: float) -> None:
    print("Ten times the input")
    inputs = (
        ("stages", write_stages, 1000),
        ("files", write_files, 200_000),
        ("MB of log", write_log, 2000),
    )
    for unit, write, full in inputs:
        costs = []
        for count in (round(full * share / 10), round(full * share)):
            with TemporaryDirectory(dir=scratch) as folder:
                Path(folder, "recipes").mkdir()
                write(Path(folder), count)
                costs.append(timed("FORGEBUILD_HOME=state forgebuild build all", Path(folder)))
        small, large = costs
        growth = f"{large.cpu / small.cpu:.1f} times a tenth's"
        print(f"  {count} {unit}: {large}, {growth}; {large.megabytes:.0f} MB")
