"""The web application: the API's routes and the page's files, behind access control."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles

from showonce.studio.access import AccessMiddleware, AccessPolicy
from showonce.studio.api import calibrate, files, find, motion, teach, watch
from showonce.studio.errors import ErrorBody, install_error_handlers
from showonce.studio.state import StudioState


def create_app(directory: Path, access: AccessPolicy | None = None, camera: str | None = None) -> FastAPI:
    studio = StudioState(directory, camera)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await run_in_threadpool(studio.close)

    app = FastAPI(
        title="showonce",
        version=version("showonce"),
        description="Post an image; get matches or a motion. Paths are relative to the project directory.",
        docs_url=None,  # both viewers load their scripts from the internet
        redoc_url=None,
        lifespan=lifespan,
        responses={"default": {"model": ErrorBody, "description": "Why the request was refused."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.studio = studio
    for module in (find, motion, files, teach, calibrate, watch):
        app.include_router(module.router, prefix="/api")
    # Windows' registry can map .js to text/plain, and then a browser will not run them.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    install_error_handlers(app)
    app.add_middleware(AccessMiddleware, access or AccessPolicy())
    return app
