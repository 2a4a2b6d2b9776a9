"""`showonce models`: the ImageNet backbone that the learned methods need."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Fetch the backbone that the learned methods need.")


@app.command("fetch")
def run_fetch(
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--to",
            help="A directory to carry to a machine with no network. Default: SHOWONCE_MODELS, or the hub's cache.",
        ),
    ] = None,
) -> None:
    """Download the backbone (14 MB) unless a valid copy is there, check it, and print its path."""
    from showonce.nets import backbone_file

    print(backbone_file.fetch_weights(output_directory))
