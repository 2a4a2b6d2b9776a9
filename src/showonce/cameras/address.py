"""The parts of a camera's string: `kind:address#option=value&option=value`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from showonce.cameras.camera import CameraError
from showonce.errors import InputError

_MAX_LATENCY_S = 30.0
_OPTIONS_PATTERN = re.compile(r"#(\w+=[^@#]*)$")  # a "#" elsewhere belongs to a password or a file name


def redact_url(source: str) -> str:
    """Return a URL without its user name, password and query, and any other string unchanged."""
    kind, slashes, rest = source.partition("://")
    return kind + slashes + rest.rpartition("@")[2].partition("?")[0]


class Address(NamedTuple):
    name: str  # safe to print
    source: str  # without the options
    target: str  # what follows the kind
    options: dict[str, str]

    @classmethod
    def parse(cls, source: str, known_options: Collection[str]) -> Address:
        match = _OPTIONS_PATTERN.search(source)
        without_options = source[: match.start()] if match else source
        kind, _, target = without_options.partition(":")
        name = redact_url(without_options)
        options = {key: value for key, _, value in (p.partition("=") for p in match[1].split("&"))} if match else {}
        if unknown := options.keys() - known_options:
            raise InputError(f"{name}: unknown option {min(unknown)!r}; this camera takes {', '.join(known_options)}")
        return cls(name, f"{kind.lower()}:{target}", target.strip(), options)

    def parse_latency_s(self, default: float) -> float:
        text = self.options.get("latency", str(default))
        if not (re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", text) and float(text) <= _MAX_LATENCY_S):
            raise InputError(f"{self.name}: latency must be 0 to {_MAX_LATENCY_S:g} seconds, such as 0.3, not {text!r}")
        return float(text)

    def parse_size(self) -> tuple[int, int] | None:
        if "size" not in self.options:
            return None
        if not (match := re.fullmatch(r"([0-9]{1,5})[xX]([0-9]{1,5})", self.options["size"])):
            raise InputError(f"{self.name}: write size as 1280x720, not {self.options['size']!r}")
        return int(match[1]), int(match[2])

    def select_device(self, serial: str, serials: list[str]) -> int:
        """Return the index of `serial`. Among several cameras there is no default: it could be another cell's."""
        if serial in serials or (not serial and len(serials) == 1):
            return serials.index(serial) if serial else 0
        if not serials:
            raise CameraError(f"{self.name}: no camera was found; check its cable and power")
        problem = "no camera has that serial number" if serial else "name one camera by its serial number"
        raise CameraError(f"{self.name}: {problem}; found {', '.join(serials)}")
