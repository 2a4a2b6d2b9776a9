"""What the server needs from a link, and what it provides to one."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Protocol

from pydantic import BaseModel, ConfigDict, Field

from showonce.robots.dispatcher import Dispatcher
from showonce.station.link_config import LinksConfig

Port = Annotated[int, Field(ge=0, le=65535, strict=True)]  # 0 selects a free port
Seconds = Annotated[float, Field(gt=0, le=3600)]


class LinkConfig(BaseModel):
    """The base of each link's `[links.NAME]` table."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class LinkHost(Protocol):
    dispatcher: Dispatcher
    config: LinksConfig

    def get_health(self) -> dict[str, Any]: ...


class Link(Protocol):
    """A link serves requests on its own threads, from construction until `close`."""

    config_type: ClassVar[type[LinkConfig]]

    def __init__(self, host: LinkHost, config: Any) -> None:
        """`config` is an instance of `config_type`. Raise ShowOnceError if the link cannot start."""

    @property
    def port(self) -> int | None:
        """The port that it listens on, or None if it is a client."""

    @property
    def problem(self) -> str:
        """Why it cannot serve requests now, or "". A problem makes the server not ready."""

    def close(self) -> None: ...
