"""The station captures, detects parts, plans picks and journals. All picking policy is in this package."""

from showonce.station.config import StationConfig, load_config
from showonce.station.reasons import Outcome, Reason
from showonce.station.recipes import Recipe
from showonce.station.results import BackgroundState, FindResult, Offset, OffsetResult, Pick, Refusal, Result
from showonce.station.station import Station
from showonce.station.status import StationStatus

__all__ = [
    "BackgroundState",
    "FindResult",
    "Offset",
    "OffsetResult",
    "Outcome",
    "Pick",
    "Reason",
    "Recipe",
    "Refusal",
    "Result",
    "Station",
    "StationConfig",
    "StationStatus",
    "load_config",
]
