"""The options and the closing report that the `train` commands share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from showonce.train.loop import TrainingResult

ImageDirectoryArgument = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="Images of any scenes; hundreds are best.")
]
OutOption = Annotated[Path, typer.Option("--out", "-o", help="Directory for the weights, checkpoint and curves.")]
PairsOption = Annotated[int, typer.Option("--pairs", help="Pairs to train on, in all processes together.")]
BatchOption = Annotated[int, typer.Option("--batch", help="Pairs a step, in each process.")]
LearningRateOption = Annotated[float, typer.Option("--learning-rate", help="The rate at its highest.")]
SeedOption = Annotated[int, typer.Option("--seed", help="Decides the starting weights and every pair.")]
ChecksOption = Annotated[int, typer.Option("--checks", help="How many times to validate and save a checkpoint.")]
ValidationOption = Annotated[int, typer.Option("--validation-pairs", help="Pairs from unseen scenes in a check.")]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Continue from the checkpoint in --out, if any.")]
DeviceOption = Annotated[str | None, typer.Option("--device", help="cpu or cuda. Default: cuda when present.")]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", min=0, max=64, help="Processes that make pairs. Default: some for a GPU.")
]


def print_training_result(result: TrainingResult | None) -> None:
    """Print the written files. Under `torchrun`, only the leading process has a result."""
    if result is not None:
        print(f"weights: {result.weights} (within {result.export_error:.1e} of torch)")
        print(f"curves: {result.curves}")
