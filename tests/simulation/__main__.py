"""Plays the seeds from FIRST to LAST, and groups the failures by kind.

With one seed, it prints the shortest history that fails in the same way, and what happens in it.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from tests.simulation.run import explained, play_seed


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("first", type=int)
@click.argument("last", type=int, required=False)
@click.option("--workers", default=1, help="How many processes play.")
@click.option("--lines", default=40, help="How much of what happens is shown.")
@click.option("--shrink/--no-shrink", default=True, help="Explain the first failure of each kind.")
@click.option("--only", default="", help="Play on past failures whose kind lacks these words.")
def main(first, last, workers, lines, shrink, only):
    if last is None:
        click.echo(explained(first, only, lines))
        return
    counts, failures = Counter(), {}
    with ProcessPoolExecutor(workers) as pool:
        for seed, kind, own in pool.map(partial(play_seed, only=only), range(first, last + 1)):
            counts += own
            if kind:
                failures.setdefault(kind, []).append(seed)
    click.echo(", ".join(f"{name} {count}" for name, count in sorted(counts.items())))
    for seeds in failures.values() if shrink else ():
        click.echo(f"\n{explained(seeds[0], only, lines)}")
    click.echo(f"\n{sum(map(len, failures.values()))} of {last - first + 1} seeds fail")
    for kind, seeds in sorted(failures.items(), key=lambda each: -len(each[1])):
        click.echo(f"{len(seeds):5}  {kind}: {' '.join(map(str, seeds[:12]))}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
