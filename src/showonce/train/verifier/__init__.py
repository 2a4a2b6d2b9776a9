"""Training of the networks behind `method="edges"`, on parts that are generated and rendered here."""
