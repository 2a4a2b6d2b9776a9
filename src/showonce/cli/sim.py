"""`showonce sim`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from showonce.cli.output import JsonOption
from showonce.errors import InputError

app = typer.Typer(help="Run a simulated robot cell against the real station and server.")
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same layouts.")]
DirectoryOption = Annotated[
    Path | None, typer.Option(help="Keep the station files, parts and journal in this new directory.")
]
_Item = TypeVar("_Item")


@app.command("demo")
def record_demo(
    out: Annotated[Path, typer.Option(help="The animation to save: .gif or .webp.")] = Path("cell.gif"),
    seed: SeedOption = 0,
    folder: DirectoryOption = None,
) -> None:
    """Calibrate, teach, clear the table and steer a wrist camera back to its view; save it as an animation."""
    from showonce.sim.demo import run_demo

    for line in run_demo(out, folder, seed):
        print(line, flush=True)


@app.command("trial")
def measure_picking(
    picks: Annotated[int, typer.Option(min=1, help="The number of random layouts.")] = 200,
    seed: SeedOption = 0,
    method: Annotated[str, typer.Option(help="edges, features or ltm.")] = "edges",
    parts: Annotated[str, typer.Option(help="How many lie on each table: a number or a range.")] = "1-4",
    heap: Annotated[
        bool, typer.Option("--heap", help="Drop the parts on one another, with no guaranteed clearance.")
    ] = False,
    dark: Annotated[bool, typer.Option("--dark", help="Dark parts on a light table.")] = False,
    shadows: Annotated[bool, typer.Option("--shadows", help="Cast hard shadows; four times slower.")] = False,
    folder: DirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Request one part from each of many random layouts, with no retry, and count what was lifted."""
    from showonce.sim import Simulation
    from showonce.sim.layouts import MAX_PART_COUNT
    from showonce.sim.trial import run_pick_trial, summarise_picks

    bounds = [int(bound) if bound.strip().isdecimal() else 0 for bound in parts.split("-", 1)]
    if not 1 <= bounds[0] <= bounds[-1] <= MAX_PART_COUNT:
        raise InputError(f"--parts must be a number or a range from 1 to {MAX_PART_COUNT}, such as 1-4, not {parts!r}")
    with Simulation(folder, seed=seed, method=method, shadows=shadows, dark_parts=dark) as simulation:
        attempts = _collect_with_progress(run_pick_trial(simulation, picks, (bounds[0], bounds[-1]), heap), picks)
    _print_summary({"method": method, "parts": parts, "seed": seed} | summarise_picks(attempts), as_json)


@app.command("steer")
def measure_steering(
    runs: Annotated[int, typer.Option(min=1, help="The number of random displacements.")] = 20,
    seed: SeedOption = 0,
    folder: DirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move the wrist camera off a taught view at random, steer it back, and measure where it ends."""
    from showonce.sim import Simulation
    from showonce.sim.trial import run_steering_trial, summarise_steering

    with Simulation(folder, seed=seed) as simulation:
        results = _collect_with_progress(run_steering_trial(simulation, runs), runs)
    _print_summary({"seed": seed} | summarise_steering(results), as_json)


def _collect_with_progress(items: Iterable[_Item], total: int) -> list[_Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return list(track(items, "simulating", total, console=console, transient=True, disable=not console.is_terminal))


def _print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(summary) if as_json else "\n".join(f"{name:<17} {value}" for name, value in summary.items()))
