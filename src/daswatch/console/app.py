"""The web application."""

from __future__ import annotations

import hashlib
import mimetypes
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, StringConstraints
from xstatic.pkg import leaflet

from daswatch.console import health
from daswatch.console.access import SESSION_S, Access
from daswatch.console.api import alarms, cover, handover, labels, live, models, sensitivity, site, works
from daswatch.console.guard import Guard
from daswatch.console.retrainer import Retrainer
from daswatch.errors import ConflictError, DaswatchError, OutputError
from daswatch.monitor.service import Monitor
from daswatch.site.destinations import Console

STATIC = Path(__file__).parent / "static"
# On Windows these come from the registry, where other programs change them, and a browser then refuses the files.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


class SignIn(BaseModel):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    key: str


def make_app(monitor: Monitor, settings: Console, access: Access, retrainer: Retrainer) -> FastAPI:
    app = FastAPI(title="daswatch", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    # Browsers share cookies between the ports of a host, and a host may serve several sites.
    cookie = f"daswatch-{hashlib.blake2s(bytes(monitor.site.store), digest_size=4).hexdigest()}"
    secure = bool(settings.certificate) or (settings.public_url or "").startswith("https")
    app.add_middleware(Guard, access=access, settings=settings, cookie=cookie)
    for part in (alarms, cover, handover, live, sensitivity, site, works):
        app.include_router(part.routes(monitor), prefix="/api")
    app.include_router(labels.routes(retrainer.labelling), prefix="/api")
    app.include_router(models.routes(retrainer), prefix="/api")
    app.include_router(health.routes(monitor))
    for suffix, kind in MEDIA_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app.mount("/static/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.exception_handler(DaswatchError)
    def explain(request: Request, error: DaswatchError) -> Response:
        status = 507 if isinstance(error, OutputError) else 409 if isinstance(error, ConflictError) else 400
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    def name_the_field(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{one['loc'][-1]}: {one['msg'].removeprefix('Value error, ')}" for one in error.errors())
        return JSONResponse({"detail": "; ".join(causes)}, 422)

    @app.get("/", include_in_schema=False)
    def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/sign-in", include_in_schema=False)
    def sign_in_page() -> Response:
        return FileResponse(STATIC / "sign-in.html")

    @app.post("/sign-in", status_code=204)
    def sign_in(given: SignIn, response: Response) -> None:
        """Swap a key for a cookie."""
        if not (key := access.find(given.key)):
            raise HTTPException(401, "that is not one of this site's keys")
        response.set_cookie(
            cookie, access.session(key, given.name), SESSION_S, secure=secure, httponly=True, samesite="strict"
        )

    @app.post("/sign-out", status_code=204)
    def sign_out(request: Request, response: Response) -> None:
        access.sign_out(request.cookies.get(cookie, ""))
        response.delete_cookie(cookie)

    return app
