"""The station file's `[links]` table, and the registry of links."""

from __future__ import annotations

from ipaddress import IPv4Address
from pkgutil import resolve_name
from types import GenericAlias
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

# Table name -> class that implements `showonce.robots.links.base.Link`, in start order. Links are plug-ins, imported
# by name only when the file has their table: a mistake in any table is then an error wherever the file is opened.
LINK_TYPES = {
    "tcp": "showonce.robots.links.tcp:TcpLink",
    "modbus": "showonce.robots.links.modbus:ModbusLink",
    "yaskawa": "showonce.robots.links.yaskawa.link:YaskawaLink",
    "health": "showonce.robots.health:HealthLink",
}


def load_link_config_type(name: str) -> type[BaseModel]:
    config_type: type[BaseModel] = resolve_name(LINK_TYPES[name]).config_type
    return config_type


class LinksConfig(BaseModel):
    """The keys that all links share. Every other key is the table of one link in LINK_TYPES."""

    model_config = ConfigDict(extra="allow", frozen=True)

    listen: IPv4Address = IPv4Address("127.0.0.1")
    robots: tuple[IPv4Address, ...] = ()  # the allow list

    @model_validator(mode="before")
    @classmethod
    def _parse_link_tables(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return table | {key: _parse_link_table(key, table[key]) for key in table if key not in cls.model_fields}

    @model_validator(mode="after")
    def _require_allow_list(self) -> Self:
        if not self.listen.is_loopback and not self.robots:
            raise ValueError(f'listen = "{self.listen}" needs the robots\' addresses: robots = ["192.168.0.10"]')
        return self

    @property
    def link_configs(self) -> dict[str, Any]:
        """The parsed table of each link that the file enables, by name."""
        return self.model_extra or {}

    def is_allowed(self, address: str) -> bool:
        """Return whether `address` is in `robots`, or is a loopback address when that list is empty."""
        peer = IPv4Address(address)
        return peer in self.robots if self.robots else peer.is_loopback


def _parse_link_table(name: str, table: Any) -> Any:
    if name not in LINK_TYPES:
        raise ValidationError.from_exception_data(name, [{"type": "extra_forbidden", "loc": (name,), "input": table}])
    # Validating inside a dictionary puts `name` in each error's location.
    table_type: Any = GenericAlias(dict, (str, load_link_config_type(name)))
    return TypeAdapter(table_type).validate_python({name: table})[name]
