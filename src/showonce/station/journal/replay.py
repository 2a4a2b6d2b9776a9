"""Replaying a journal under another configuration, to see a change's effect before a robot does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from showonce.calibration import rigid
from showonce.cameras import Frame
from showonce.errors import InputError
from showonce.station.config import StationConfig
from showonce.station.journal.entries import JournalEntry, list_entry_numbers, read_entry
from showonce.station.results import SAME_PICK_DISTANCE_MM, FindResult, OffsetResult, Result
from showonce.station.station import Station

_Record = Mapping[str, Any]  # a result or a pick, as `to_dict` returns it
_REPLAY_HANDLERS: dict[str, Callable[[Station, _Record, Frame], Result]] = {
    FindResult.request: lambda station, old, frame: station.find(old["subject"], old["robot_from_tool"], frame=frame),
    OffsetResult.request: lambda station, old, frame: station.offset(old["subject"], frame=frame),
}


@dataclass(frozen=True)
class ReplayedEntry:
    number: int
    entry: JournalEntry | None
    result: Result | None  # None if the entry could not be replayed
    differences: tuple[str, ...] = ()
    problem: str = ""  # why it could not


def replay_journal(
    config: StationConfig,
    directory: Path | None = None,
    *,
    numbers: Sequence[int] | None = None,
    tolerance_mm: float = 0.01,
    tolerance_deg: float = 0.01,
) -> Iterator[ReplayedEntry]:
    """Replay each find and offset request, or those in `numbers`, in order. It opens no camera and writes nothing."""
    directory = directory or config.journal.folder
    numbers = list_entry_numbers(directory) if numbers is None else numbers
    disabled_journal = config.journal.model_copy(update={"enabled": False})
    with Station(config.model_copy(update={"journal": disabled_journal})) as station:
        for number in numbers:
            entry = None
            try:
                entry = read_entry(directory, number)
                if handler := _REPLAY_HANDLERS.get(entry.result["request"]):
                    result = handler(station, entry.result, entry.load_frame())
                    differences = _describe_differences(entry.result, result.to_dict(), tolerance_mm, tolerance_deg)
                    yield ReplayedEntry(number, entry, result, tuple(differences))
            except InputError as error:
                yield ReplayedEntry(number, entry, None, problem=str(error))
            except (LookupError, TypeError, ValueError) as error:
                yield ReplayedEntry(number, entry, None, problem=f"journal entry {number} is damaged ({error!r})")


def _describe_differences(old: _Record, new: _Record, tolerance_mm: float, tolerance_deg: float) -> Iterator[str]:
    def describe_motion(name: str, old_pose: Any, new_pose: Any) -> Iterator[str]:
        distance_mm = _compute_distance_mm(old_pose, new_pose)
        angle_deg = rigid.compute_angle_deg(np.array(old_pose), np.array(new_pose))
        if distance_mm > tolerance_mm or angle_deg > tolerance_deg:
            yield f"{name} moves {distance_mm:.3f} mm and rotates {angle_deg:.3f} degrees"

    if (old["outcome"], old["reason"]) != (new["outcome"], new["reason"]):
        yield f"{_format_outcome(old)} becomes {_format_outcome(new)}" + (f": {new['detail']}" if new["detail"] else "")
    if old["offset"] and new["offset"]:
        yield from describe_motion("the offset", old["offset"]["tool_from_goal"], new["offset"]["tool_from_goal"])
    unpaired, order = dict(enumerate(new["picks"])), []
    for pick in old["picks"]:
        pose, name = pick["robot_from_tool"], _format_pick(pick)
        distances_mm = {
            index: _compute_distance_mm(pose, other["robot_from_tool"])
            for index, other in unpaired.items()
            if other["part"] == pick["part"]
        }
        if min(distances_mm.values(), default=np.inf) > SAME_PICK_DISTANCE_MM:
            yield f"{name} is no longer picked"
            continue
        order.append(min(distances_mm, key=distances_mm.__getitem__))
        new_pick = unpaired.pop(order[-1])
        yield from describe_motion(name, pose, new_pick["robot_from_tool"])
        if abs(new_pick["opening_mm"] - pick["opening_mm"]) > tolerance_mm:
            yield f"{name} opens to {new_pick['opening_mm']:.2f} mm, not {pick['opening_mm']:.2f}"
    yield from (f"{_format_pick(pick)} is now picked" for pick in unpaired.values())
    if order != sorted(order):
        yield "the picks come in another order"
    if _format_refusals(old) != _format_refusals(new):
        yield f"refuses {_format_refusals(new)}; it refused {_format_refusals(old)}"


def _compute_distance_mm(first_pose: Any, second_pose: Any) -> float:
    return float(np.linalg.norm(np.subtract(first_pose, second_pose)[:3, 3]))


def _format_outcome(result: _Record) -> str:
    return str(result["outcome"]) + ("" if result["reason"] == "none" else f" ({result['reason']})")


def _format_refusals(result: _Record) -> str:
    return ", ".join(sorted(f"{refusal['part']} ({refusal['reason']})" for refusal in result["refusals"])) or "nothing"


def _format_pick(pick: _Record) -> str:
    return f"{pick['part']} at ({pick['robot_from_tool'][0][3]:.1f}, {pick['robot_from_tool'][1][3]:.1f})"
