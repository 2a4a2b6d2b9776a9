"""`showonce evaluate`: score finders on labelled images."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from showonce.cli import evaluate_motion
from showonce.cli.output import CsvOption, JsonOption, RecordPrinter, escape_unprintable, parse_numbers_option
from showonce.errors import InputError

if TYPE_CHECKING:
    from showonce.evaluate.runner import Settings
    from showonce.evaluate.trials import Trial

app = typer.Typer(help="Score methods on labelled images, beside SIFT and ORB.")
app.command("motion")(evaluate_motion.command)

DataDirectoryArgument = Annotated[Path, typer.Argument(metavar="FOLDER", exists=True, file_okay=False)]
MethodsOption = Annotated[
    list[str] | None, typer.Option("--method", "-m", help="edges, features, ltm, sift or orb; repeat it to compare.")
]
BaselinesOption = Annotated[bool, typer.Option("--baselines/--no-baselines", help="Also run SIFT and ORB.")]
OutOption = Annotated[Path, typer.Option("--out", "-o", help="Directory for table.csv, results.json and the plots.")]
AngleOption = Annotated[str, typer.Option("--angle", metavar="LOW,HIGH", help="Angles to search, in degrees.")]
ScaleOption = Annotated[str, typer.Option("--scale", metavar="LOW,HIGH", help="Sizes to search; the taught size is 1.")]
MinScoreOption = Annotated[
    float | None, typer.Option("--min-score", help="0 takes the best match, whatever its score.")
]
ThreadsOption = Annotated[int | None, typer.Option("--threads", min=1, help="Default: every core.")]
DeviceOption = Annotated[str | None, typer.Option("--device", help="cpu, cuda or tensorrt, for the learned methods.")]

_LEARNED_METHODS = ("features", "ltm")
_DEFAULT_OUTPUT = Path("evaluation")
_COLUMNS = {"group": "<10", "method": "<8", "parts": "5d", "auc": "5.3f", "success_25": "10.1f", "success_50": "10.1f"}
_COLUMNS |= {
    "angle_deg": "9.2f",
    "position_px": "11.2f",
    "flipped": "7d",
    "extra": "5d",
    "untaught": "8d",
    "ms": "7.1f",
}


@app.command("part")
def run_part(
    part_file: Annotated[Path, typer.Argument(metavar="PART", help="A taught part.")],
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="CSV with the columns image, x, y and angle.")],
    method: MethodsOption = None,
    baselines: BaselinesOption = True,
    output_directory: OutOption = _DEFAULT_OUTPUT,
    angle: AngleOption = "-180,180",
    scale: ScaleOption = "1,1",
    min_score: MinScoreOption = None,
    mm_per_px: Annotated[float | None, typer.Option(help="Also give the position error in millimetres.")] = None,
    threads: ThreadsOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Score a part on your own images, with its own method or taught again with others."""
    from showonce.evaluate.labels import labelled_trials
    from showonce.find.part import Part

    if mm_per_px is not None and not 0 < mm_per_px < math.inf:
        raise InputError(f"--mm-per-px must be above 0, not {mm_per_px}")
    printer = RecordPrinter(_COLUMNS | ({"position_mm": "11.3f"} if mm_per_px else {}), as_json, as_csv)
    taught, settings = Part.load(part_file), _parse_settings(angle, scale, min_score, threads, device)
    _run_trials(
        labelled_trials(taught, labels),
        method or [taught.method],
        baselines,
        settings,
        output_directory,
        printer,
        mm_per_px,
    )


@app.command("otb")
def run_otb(
    data_directory: DataDirectoryArgument,
    method: MethodsOption = None,
    baselines: BaselinesOption = True,
    output_directory: OutOption = _DEFAULT_OUTPUT,
    gap: Annotated[list[int] | None, typer.Option(help="Frames between a pair. Default: 25, 50 and 100.")] = None,
    pairs: Annotated[int, typer.Option(max=100_000, help="Pairs from each sequence at each gap.")] = 3,
    angle: AngleOption = "0,0",
    scale: ScaleOption = "0.7,1.4",
    min_score: MinScoreOption = 0,
    threads: ThreadsOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Teach a box in one video frame and find it in a later one. FOLDER is an OTB sequence, or holds several."""
    from showonce.evaluate.otb import load_otb_trials

    printer, settings = (
        RecordPrinter(_COLUMNS, as_json, as_csv),
        _parse_settings(angle, scale, min_score, threads, device),
    )
    _run_trials(
        load_otb_trials(data_directory, gap or (25, 50, 100), pairs),
        method or _LEARNED_METHODS,
        baselines,
        settings,
        output_directory,
        printer,
    )


@app.command("cornell")
def run_cornell(
    data_directory: DataDirectoryArgument,
    method: MethodsOption = None,
    baselines: BaselinesOption = True,
    output_directory: OutOption = _DEFAULT_OUTPUT,
    objects: Annotated[Path | None, typer.Option(help="The data set's z.txt, if it is not in FOLDER.")] = None,
    angle: AngleOption = "-180,180",
    scale: ScaleOption = "0.8,1.25",
    min_score: MinScoreOption = 0,
    threads: ThreadsOption = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Teach a grasp on one view of a Cornell object and judge it on the next."""
    from showonce.evaluate.cornell import load_cornell_trials

    printer, settings = (
        RecordPrinter(_COLUMNS, as_json, as_csv),
        _parse_settings(angle, scale, min_score, threads, device),
    )
    _run_trials(
        load_cornell_trials(data_directory, objects),
        method or _LEARNED_METHODS,
        baselines,
        settings,
        output_directory,
        printer,
    )


def _parse_settings(
    angle: str, scale: str, min_score: float | None, threads: int | None, device: str | None
) -> Settings:
    from showonce.evaluate.runner import Settings
    from showonce.nets.session import resolve_device

    ranges = (
        parse_numbers_option("--angle", angle, "lowest, highest"),
        parse_numbers_option("--scale", scale, "lowest, highest"),
    )
    return Settings(*ranges, min_score, threads, resolve_device(device))


def _run_trials(
    trials: Sequence[Trial],
    methods: Sequence[str],
    baselines: bool,
    settings: Settings,
    output_directory: Path,
    printer: RecordPrinter,
    mm_per_px: float | None = None,
) -> None:
    from rich.console import Console
    from rich.progress import track

    from showonce.evaluate.baselines import BASELINES
    from showonce.evaluate.report import summaries_of, write_report
    from showonce.evaluate.runner import evaluate

    output_directory.mkdir(parents=True, exist_ok=True)  # a bad directory must not cost a finished run
    selected_methods = list(dict.fromkeys([*methods, *(BASELINES if baselines else ())]))
    tracked_trials = track(
        trials, "images", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    )
    outcomes = list(evaluate(tracked_trials, selected_methods, settings))
    summaries = summaries_of(outcomes, mm_per_px)
    for summary in summaries:
        printer.print(summary)
    for method, refusal in {outcome.method: outcome.refusal for outcome in outcomes if outcome.refusal}.items():
        print(f"showonce: untaught by {method}: {refusal}", file=sys.stderr)
    write_report(output_directory, summaries, outcomes, vars(settings))
    print(f"showonce: wrote the table, JSON and plots to {escape_unprintable(str(output_directory))}", file=sys.stderr)
