"""`showonce train`: one subcommand per network."""

import typer

from showonce.cli import train_dcn, train_srl, train_verifier

app = typer.Typer(help="Train the project's networks on a directory of images, with no labels.")
app.command("dcn")(train_dcn.command)
app.command("srl")(train_srl.command)
app.command("verifier")(train_verifier.command)
