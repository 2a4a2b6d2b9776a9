"""`showonce train srl`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from showonce.cli import train_options as options
from showonce.errors import require_extra


def command(
    image_directory: options.ImageDirectoryArgument,
    output_directory: options.OutOption = Path("srl-run"),
    pairs: options.PairsOption = 300_000,
    objects: Annotated[int, typer.Option(help="Objects to cut from the images; each takes 115 kB in --out.")] = 6000,
    rotate: Annotated[
        Literal["pictures", "features"], typer.Option(help="What is rotated. The paper rotates features.")
    ] = "pictures",
    batch: options.BatchOption = 96,
    learning_rate: options.LearningRateOption = 0.003,
    seed: options.SeedOption = 0,
    checks: options.ChecksOption = 20,
    validation_pairs: options.ValidationOption = 1152,
    resume: options.ResumeOption = False,
    device: options.DeviceOption = None,
    workers: options.WorkersOption = None,
) -> None:
    """Train the angle network of `--method ltm`. Use the result with `showonce teach --weights`."""
    with require_extra("train"):
        from showonce.train.loop import train
        from showonce.train.srl import RotationTask
        from showonce.train.task import Schedule

    schedule = Schedule(pairs, batch, learning_rate, seed, checks, validation_pairs)
    task = RotationTask(image_directory, output_directory, objects, rotate, seed)
    options.print_training_result(
        train(task, output_directory, schedule, resume=resume, device=device, workers=workers)
    )
