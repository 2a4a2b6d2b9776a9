"""`showonce train verifier`."""

from pathlib import Path

from showonce.cli import train_options as options
from showonce.errors import require_extra


def command(
    image_directory: options.ImageDirectoryArgument,
    output_directory: options.OutOption = Path("verifier-run"),
    pairs: options.PairsOption = 4_000_000,
    batch: options.BatchOption = 192,
    learning_rate: options.LearningRateOption = 0.004,
    seed: options.SeedOption = 0,
    checks: options.ChecksOption = 40,
    validation_pairs: options.ValidationOption = 2048,
    resume: options.ResumeOption = False,
    device: options.DeviceOption = None,
    workers: options.WorkersOption = None,
) -> None:
    """Train the networks that verify rigid parts, on generated parts. Runs unchanged under torchrun."""
    with require_extra("train"):
        from showonce.train.loop import train
        from showonce.train.task import Schedule
        from showonce.train.verifier.task import VerifierTask

    schedule = Schedule(pairs, batch, learning_rate, seed, checks, validation_pairs)
    options.print_training_result(
        train(
            VerifierTask(image_directory),
            output_directory,
            schedule,
            resume=resume,
            device=device,
            workers=workers,
        )
    )
