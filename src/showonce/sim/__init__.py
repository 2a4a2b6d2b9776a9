"""A simulated cell: MuJoCo physics, with a robot that is an ordinary client of the real server."""

from showonce.sim.catalogue import PART_TYPES, Placement
from showonce.sim.scoring import PickAttempt
from showonce.sim.simulation import Simulation, SteeringResult

__all__ = ["PART_TYPES", "PickAttempt", "Placement", "Simulation", "SteeringResult"]
