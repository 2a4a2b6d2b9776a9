"""The gripper types, by the value of `[gripper] type`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from showonce.station.grippers.base import Gripper, GripperConfig
from showonce.station.grippers.parallel_jaw import ParallelJawGripper

GRIPPER_TYPES: dict[str, type[Gripper]] = {
    "parallel_jaw": ParallelJawGripper,
}


def get_gripper_config_type(table: Mapping[str, Any]) -> type[GripperConfig]:
    """Return the model of a `[gripper]` table. Raise ValidationError if its `type` is unknown."""
    name = table.get("type", GripperConfig.model_fields["type"].default)
    if not isinstance(name, str) or name not in GRIPPER_TYPES:
        expected = {"expected": " or ".join(map(repr, GRIPPER_TYPES))}
        raise ValidationError.from_exception_data(
            "gripper", [{"type": "literal_error", "loc": ("type",), "input": name, "ctx": expected}]
        )
    return GRIPPER_TYPES[name].config_type


def parse_gripper_config(table: Any) -> Any:
    """Validate a table with the model of its type. Any other value is left to the caller's validation."""
    return get_gripper_config_type(table).model_validate(table) if isinstance(table, dict) else table


def create_gripper(config: GripperConfig) -> Gripper:
    return GRIPPER_TYPES[config.type](config)
