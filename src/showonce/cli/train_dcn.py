"""`showonce train dcn`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from showonce.cli import train_options as options
from showonce.errors import require_extra


def command(
    image_directory: options.ImageDirectoryArgument,
    output_directory: options.OutOption = Path("dcn-run"),
    pairs: options.PairsOption = 1_760_000,
    trunk: Annotated[
        Literal["resnet18", "plain11"], typer.Option(help="plain11 is the paper's network for looking inside.")
    ] = "resnet18",
    batch: options.BatchOption = 64,
    learning_rate: options.LearningRateOption = 0.004,
    seed: options.SeedOption = 0,
    checks: options.ChecksOption = 40,
    validation_pairs: options.ValidationOption = 2048,
    resume: options.ResumeOption = False,
    device: options.DeviceOption = None,
    workers: options.WorkersOption = None,
) -> None:
    """Train the network behind `locate --method dcn`. Runs unchanged under torchrun."""
    with require_extra("train"):
        from showonce.train.dcn import ComparisonTask
        from showonce.train.loop import train
        from showonce.train.task import Schedule

    schedule = Schedule(pairs, batch, learning_rate, seed, checks, validation_pairs)
    options.print_training_result(
        train(
            ComparisonTask(image_directory, trunk),
            output_directory,
            schedule,
            resume=resume,
            device=device,
            workers=workers,
        )
    )
