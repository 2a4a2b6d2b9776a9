"""What teaching learned, for the user to check before relying on the part."""

from __future__ import annotations

from dataclasses import dataclass, field

from showonce.geometry import Array


@dataclass(frozen=True)
class Report:
    points: Array = field(repr=False)  # (n, 2), in teach image pixels: what the method will look for
    sigma_px: float  # the precision to expect on frames like the teach image
    sigma_deg: float
    symmetry: int = 1
    symmetry_centre: tuple[float, float] = (0.0, 0.0)  # from the region's centre
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        symmetry = {0: "round, so its angle means nothing", 1: "none"}.get(self.symmetry, f"{self.symmetry}-fold")
        lines = [
            f"points:    {len(self.points)}",
            f"symmetry:  {symmetry}",
            f"precision: about {self.sigma_px:.2g} px and {self.sigma_deg:.2g} degrees",
        ]
        return "\n".join(lines + [f"warning:   {warning}" for warning in self.warnings])
