"""`showonce evaluate motion`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from showonce.cli.output import CsvOption, JsonOption, RecordPrinter

_COLUMNS = {
    "condition": "<9",
    "labels": "<6",
    "pairs": "5d",
    "recall": "6.1f",
    "precision": "9.1f",
    "refused": "7.1f",
    "ms": "6.1f",
}


def command(
    image_directory: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Images of scenes that were not trained on.")
    ],
    method: Annotated[Literal["dcn", "align"], typer.Option(help="The method to measure.")] = "dcn",
    count: Annotated[int, typer.Option(min=1, help="Pairs for each condition and label set.")] = 420,
    condition: Annotated[
        list[str] | None, typer.Option(help="still, blended or hand-held; repeat it for several. Default: all.")
    ] = None,
    plot: Annotated[Path, typer.Option(help="Where to draw the confusion matrices.")] = Path("confusion.png"),
    weights: Annotated[Path | None, typer.Option(help="A dcn.onnx from `showonce train dcn`.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the pairs.")] = 0,
    threads: Annotated[int | None, typer.Option(min=1, help="Threads for one measurement.")] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Recall and precision in percent on the positioning paper's label sets. --json adds the confusion matrices."""
    from showonce.evaluate.motion import evaluate_motion, plot_confusion
    from showonce.evaluate.motion_scenes import CONDITIONS
    from showonce.images import check_drawing_path

    check_drawing_path(plot)
    printer, results = RecordPrinter(_COLUMNS, as_json, as_csv), []
    conditions = condition or list(CONDITIONS)
    for result in evaluate_motion(
        image_directory, method, count=count, conditions=conditions, seed=seed, weights=weights, threads=threads
    ):
        results.append(result)
        printer.print(
            {
                "condition": result.condition,
                "labels": result.labels.name,
                "pairs": count,
                "recall": result.recall,
                "precision": result.precision,
                "refused": result.refused,
                "ms": result.median_ms,
                "confusion": result.confusion.tolist(),
            }
        )
    plot_confusion(results, plot)
    typer.echo(f"confusion matrices: {plot}", err=True)
