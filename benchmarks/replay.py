"""A SIMULATION: replays a recorded ninja build on pretended nodes. It compiles nothing.

Each command takes its recorded CPU time on one core, and grows in memory as it really did. The
pool's size comes from forgebuild's own `pool/memory.py`. When memory runs out, the largest command
is killed, and runs again with fewer beside it. Nodes share units as forgebuild does:
the first to reach a unit compiles it, and the others pay only for a cache hit.
File servers, the queue and the configure step are left out.
"""

import argparse
import heapq
import json
from dataclasses import dataclass, field
from pathlib import Path

from forgebuild.stage.pool import memory
from forgebuild.stage.pool.memory import GIB, MIB

TICK = 0.25
RECORDING = Path(__file__).with_name("pytorch-compiles.json")


@dataclass(frozen=True)
class Command:
    seconds: float
    hit_seconds: float | None  # None if it is no compile, and so every node runs it.
    sizes: list[float]  # In bytes, at each tenth of its time.
    needs: list[int]


@dataclass
class Process:
    number: int
    seconds: float
    sizes: list[float]
    spent: float = 0

    @property
    def size(self) -> int:
        """It starts small, and grows evenly from one recorded size to the next."""
        tenth, part = divmod(min(9.99, 10 * self.spent / self.seconds), 1)
        before = self.sizes[int(tenth) - 1] if tenth else 0
        return int(before + part * (self.sizes[int(tenth)] - before))


@dataclass
class Totals:
    seconds: float = 0
    job_seconds: float = 0
    full_seconds: float = 0  # While there was more work ready than the pool took.
    full_job_seconds: float = 0
    peak: int = 0
    kills: int = 0
    lost_seconds: float = 0
    claims: dict[int, bool] = field(default_factory=dict)  # Whether the unit is done.


class Node:
    def __init__(self, commands: list[Command], options: argparse.Namespace, ahead: int) -> None:
        self.commands, self.options, self.ahead = commands, options, ahead
        self.missing = [len(command.needs) for command in commands]
        self.users: list[list[int]] = [[] for _ in commands]
        for number, command in enumerate(commands):
            for need in command.needs:
                self.users[need].append(number)
        self.depth = [0] * len(commands)  # ninja starts the longest chain of commands first.
        for number in reversed(range(len(commands))):
            below = max((self.depth[user] for user in self.users[number]), default=0)
            self.depth[number] = below + bool(commands[number].seconds)
        self.ready = sorted(
            (-self.depth[n], n) for n, count in enumerate(self.missing) if not count
        )
        self.waiting: list[int] = []
        self.running: list[Process] = []
        self.ceilings: dict[int, int] = {}  # Of the commands that were killed, until they end.
        self.left = len(commands)
        self.estimate = memory.MemoryEstimate().expecting(options.job_memory_gb)

    def tick(self, totals: Totals, *, is_owner: bool) -> None:
        self.running.sort(key=lambda process: -process.size)
        while sum(process.size for process in self.running) > self.options.gib * GIB:
            self._kill_largest(totals)
        sizes = [process.size for process in self.running]
        available = int(self.options.gib * GIB) - sum(sizes)
        usage = memory.Usage(available, sum(sizes), max(1, len(sizes)), max(sizes, default=0))
        self.estimate = self.estimate.corrected(usage, TICK)
        jobs = memory.jobs_that_fit(usage, self.estimate)
        self._start(min(self.options.cores, jobs, *self.ceilings.values()), totals)
        working = list(self.running)
        totals.peak = max(totals.peak, usage.used)
        if is_owner:
            totals.seconds += TICK
            totals.job_seconds += TICK * len(working)
            if self.ready or self.waiting:
                totals.full_seconds += TICK
                totals.full_job_seconds += TICK * len(working)
        for process in working:
            process.spent += TICK
            if process.spent >= process.seconds:
                self.running.remove(process)
                totals.claims[process.number] = True
                self._finish(process.number)

    def _kill_largest(self, totals: Totals) -> None:
        jobs, killed = len(self.running), self.running.pop(0)
        if jobs == 1:
            raise SystemExit("a single command needs more memory than there is")
        self.ceilings[killed.number] = memory.jobs_after_kill(jobs)
        totals.claims.pop(killed.number, None)
        self.waiting.insert(0, killed.number)
        totals.kills += 1
        totals.lost_seconds += killed.spent

    def _start(self, jobs: int, totals: Totals) -> None:
        while self.ready and len(self.waiting) + len(self.running) < self.ahead:
            number = heapq.heappop(self.ready)[1]
            self.waiting.append(number) if self.commands[number].seconds else self._finish(number)
        for number in list(self.waiting):
            if len(self.running) >= jobs:
                break
            command, claim = self.commands[number], totals.claims.get(number)
            if command.hit_seconds is None or claim is None:
                totals.claims.setdefault(number, False)
                self.running.append(Process(number, command.seconds, command.sizes))
            elif claim:
                self.running.append(
                    Process(number, max(TICK, command.hit_seconds), [100 * MIB] * 10)
                )
            else:
                continue
            self.waiting.remove(number)

    def _finish(self, number: int) -> None:
        self.left -= 1
        self.ceilings.pop(number, None)
        for user in self.users[number]:
            self.missing[user] -= 1
            if not self.missing[user]:
                heapq.heappush(self.ready, (-self.depth[user], user))


def replay(commands: list[Command], options: argparse.Namespace, count: int) -> Totals:
    ahead = options.cores if count == 1 else min(1024, 2 * count * options.cores)
    owner, *helpers = (Node(commands, options, ahead) for _ in range(count))
    totals = Totals()
    while owner.left:
        owner.tick(totals, is_owner=True)
        for helper in helpers:
            helper.tick(totals, is_owner=False)
    return totals


def longest_chain(commands: list[Command]) -> float:
    ends: list[float] = []
    for command in commands:
        ends.append(command.seconds + max((ends[need] for need in command.needs), default=0))
    return max(ends)


def load(options: argparse.Namespace) -> list[Command]:
    commands = []
    for cpu, hit, sizes, needs in json.loads(options.recording.read_text())["commands"]:
        seconds = cpu if hit is None else hit + max(0, cpu - hit) * options.slower
        scaled = [size * MIB * options.larger for size in sizes]
        commands.append(Command(seconds, hit, scaled, needs))
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--recording", type=Path, default=RECORDING)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 2, 4, 16])
    parser.add_argument("--cores", type=int, default=48)
    parser.add_argument("--gib", type=float, default=28)
    parser.add_argument("--job-memory-gb", type=float, default=2, help="the recipe's figure")
    parser.add_argument("--slower", type=float, default=1, help="stretch compiles, but not hits")
    parser.add_argument("--larger", type=float, default=1, help="multiply all memory")
    options = parser.parse_args()
    commands = load(options)
    cpu = sum(command.seconds for command in commands)
    mean = sum(each.seconds * sum(each.sizes) / 10 for each in commands) / cpu
    count = sum(bool(each.seconds) for each in commands)
    most = max(size for each in commands for size in each.sizes)
    hits = sum(each.hit_seconds or 0 for each in commands) / options.cores
    print(f"SIMULATION of {count} commands and {cpu / 60:.0f} CPU minutes")
    print(f"  a command holds {mean / GIB:.2f} GiB on average, and at most {most / GIB:.2f}")
    print(f"  the longest chain takes {longest_chain(commands):.0f} s; all cache hits {hits:.0f} s")
    alone = replay(commands, options, 1)
    for count in options.nodes:
        totals = alone if count == 1 else replay(commands, options, count)
        print(
            f"  {count:>2} nodes: {totals.seconds:4.0f} s, "
            f"speed-up {alone.seconds / totals.seconds:.1f}; "
            f"{totals.job_seconds / totals.seconds:.1f} jobs on average, "
            f"{totals.full_job_seconds / totals.full_seconds:.1f} while more work was ready; "
            f"at most {totals.peak / GIB:.1f} GiB; "
            f"{totals.kills} kills cost {totals.lost_seconds:.0f} CPU s"
        )


if __name__ == "__main__":
    main()
