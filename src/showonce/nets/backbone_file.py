"""The source of the backbone's weights: the hub, pinned and verified, or a local directory."""

from __future__ import annotations

import hashlib
import logging
import os
from pathlib import Path

from showonce.errors import ShowOnceError
from showonce.storage import write_atomically

REPOSITORY = "timm/mobilenetv2_100.ra_in1k"
COMMIT = "5afa12513b048c79b9147a5d210e9bdc50035481"
FILE_NAME = "model.safetensors"
SHA256 = "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e"
DIRECTORY_VARIABLE = "SHOWONCE_MODELS"

_OFFLINE_REMEDY = (
    "Run `showonce models fetch --to FOLDER` on a machine with a network, copy the directory here, "
    f"and set {DIRECTORY_VARIABLE} to it."
)

log = logging.getLogger(__name__)


def _get_configured_directory() -> Path | None:
    directory = os.environ.get(DIRECTORY_VARIABLE)
    return Path(directory).expanduser() if directory else None


def get_local_path() -> Path | None:
    """Return the local weights file, unverified, or None. Never uses the network."""
    if directory := _get_configured_directory():
        return directory / FILE_NAME if (directory / FILE_NAME).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, FILE_NAME, revision=COMMIT)
    return Path(cached) if isinstance(cached, str) else None


def download_weights(*, force: bool = False) -> Path:
    """Download the weights into the hub's cache, with a progress bar. `force` replaces a cached copy."""
    from huggingface_hub import hf_hub_download

    log.info("Fetching the backbone %s (14 MB)", REPOSITORY)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE_NAME, revision=COMMIT, force_download=force))
    except Exception as error:  # the hub's, its HTTP client's and the file system's errors share no narrower base
        raise ShowOnceError(f"Cannot download the backbone {REPOSITORY}: {error}\n{_OFFLINE_REMEDY}") from error


def read_verified_weights(path: Path) -> bytes:
    """Return the file's content if its SHA-256 is the pinned one."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ShowOnceError(f"Cannot read the backbone {path}: {error.strerror}.") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise ShowOnceError(
            f"The backbone {path} is damaged or is another model: its SHA-256 is not {SHA256}. "
            "`showonce models fetch` replaces it."
        )
    return content


def load_weights() -> bytes:
    """Return the verified weights. Download them on first use, unless SHOWONCE_MODELS names a directory."""
    path = get_local_path()
    if path is None and (directory := _get_configured_directory()):
        raise ShowOnceError(f"{DIRECTORY_VARIABLE} is set to {directory}, which has no {FILE_NAME}. {_OFFLINE_REMEDY}")
    return read_verified_weights(path or download_weights())


def _has_expected_hash(path: Path) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == SHA256


def fetch_weights(directory: Path | None = None) -> Path:
    """Ensure that a verified copy is in `directory`, else in SHOWONCE_MODELS, else in the hub's cache."""
    directory = directory or _get_configured_directory()
    if directory and _has_expected_hash(directory / FILE_NAME):
        return directory / FILE_NAME
    cached = download_weights()
    if not _has_expected_hash(cached):
        cached = download_weights(force=True)
    content = read_verified_weights(cached)
    if directory is None:
        return cached
    directory.mkdir(parents=True, exist_ok=True)
    write_atomically(directory / FILE_NAME, content)
    return directory / FILE_NAME
