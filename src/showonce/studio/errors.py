"""Errors as HTTP replies: one JSON form, with a code for programs and a sentence for people."""

from __future__ import annotations

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from showonce.cameras import CameraError
from showonce.errors import DeadlineExceeded, InputError, MissingExtraError, NoMatch, ShowOnceError


class ErrorBody(BaseModel):
    code: str = Field(examples=["bad_input"])
    detail: str = Field(description="The cause and, where there is one, the remedy.")
    version: str | None = Field(None, description="With `conflict`: send this as `replaces` to overwrite the file.")


class NotFoundError(ShowOnceError):
    """No such file in the project, or no such object in memory."""


class OutsideProjectError(ShowOnceError):
    """A path that leads out of the project directory."""


class ConflictError(ShowOnceError):
    """Saving would replace something that the caller has not seen."""

    def __init__(self, detail: str, version: str | None = None) -> None:
        super().__init__(detail)
        self.version = version


_STATUS_CODES = {401: "unauthorized", 403: "forbidden", 404: "not_found", 409: "conflict", 413: "too_large"}
_ERROR_TYPES = (
    (OutsideProjectError, 403, "forbidden"),
    (NotFoundError, 404, "not_found"),
    (ConflictError, 409, "conflict"),
    (NoMatch, 422, "no_match"),
    (InputError, 400, "bad_input"),
    (MissingExtraError, 501, "missing_extra"),
    (CameraError, 503, "camera"),
    (DeadlineExceeded, 504, "deadline"),
    (Exception, 500, "fault"),
)


def create_error_response(
    status: int, detail: str, code: str | None = None, version: str | None = None
) -> JSONResponse:
    encodable = detail.encode(errors="replace").decode()  # a caller's text can hold half a surrogate pair
    body = ErrorBody(code=code or _STATUS_CODES.get(status, "bad_input"), detail=encodable, version=version)
    return JSONResponse(body.model_dump(exclude_none=True), status)


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return create_error_response(error.status_code, error.detail)
    if isinstance(error, RequestValidationError):
        messages = (f"{'.'.join(map(str, item['loc'][1:])) or 'body'}: {item['msg']}" for item in error.errors()[:5])
        return create_error_response(400, "; ".join(messages))
    status, code = next((status, code) for error_type, status, code in _ERROR_TYPES if isinstance(error, error_type))
    is_expected = isinstance(error, ShowOnceError | OSError)
    detail = str(error) if is_expected else f"unexpected {type(error).__name__}; the studio's terminal has the details"
    return create_error_response(status, detail, code, getattr(error, "version", None))


def install_error_handlers(app: FastAPI) -> None:
    for error_type in (ShowOnceError, OSError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(error_type, _handle_error)
