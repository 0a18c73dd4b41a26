"""The HTTP link: the routes, and the page."""

import asyncio
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator

from gridcast.service.archive import ArchiveError
from gridcast.service.clock import utc
from gridcast.service.guard import Guard
from gridcast.service.messages import SUFFIXES, Command, EvSession, ImportCap, Pause, Reading, Status
from gridcast.service.metrics import metrics_text
from gridcast.service.page import page_response
from gridcast.service.service import Service
from gridcast.service.timeline import Timeline, timeline
from gridcast.times import parse_time
from gridcast_core.errors import UserError
from gridcast_core.settings import describe

MOST_ROWS = 20_000
PLAN_WAIT_S = 120


class Problem(BaseModel):
    detail: str


class ReadingsPage(BaseModel):
    readings: list[Reading]
    next: datetime | None
    """Where a range with more rows than the limit goes on."""


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Live = Annotated[Service, Depends(_service)]
# In a query, an offset's unescaped plus arrives as a space.
Moment = Annotated[
    datetime | None, BeforeValidator(lambda text: re.sub(r"(:[\d.]+) (?=\d\d:?\d\d$)", r"\1+", text) or None)
]
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "The body cannot be read.",
        401: "The token is missing or wrong.",
        413: "The body is too large.",
        422: "A value is wrong.",
        507: "The archive cannot be written. The request is acted on, but may not outlast a restart.",
    }.items()
}
routes = APIRouter(dependencies=[Depends(HTTPBearer())], responses=PROBLEMS)


def create_app(service: Service, token: str) -> FastAPI:
    app = FastAPI(title="gridcast", version=version("gridcast"), docs_url=None, redoc_url=None)
    app.state.service = service
    app.include_router(routes)
    app.add_api_route("/healthz", health, responses={503: {"description": "Control has stalled."}})
    app.add_api_route("/", lambda: page_response(service.site.name), include_in_schema=False)
    for refusal in (UserError, RequestValidationError):
        app.add_exception_handler(refusal, _refuse)
    app.add_middleware(Guard, token=token)
    return app


async def health(service: Live) -> JSONResponse:
    """Whether set-points are being renewed. It needs no token."""
    is_alive = service.clock.now() < service.command.valid_until.timestamp()
    return JSONResponse({"status": "ok" if is_alive else "stalled"}, 200 if is_alive else 503)


@routes.post("/api/v1/readings")
async def add_reading(service: Live, reading: Reading) -> Command:
    """Report signals. The answer comes once they are on the disk, and holds the set-points."""
    site = service.site
    for given, assets in ((reading.batteries, site.battery), (reading.devices, site.devices)):
        if unknown := given.keys() - (names := [asset.name for asset in assets]):
            kind = "batteries" if given is reading.batteries else "devices"
            raise UserError(
                f"{min(unknown)!r:.100} is none of the site's {kind}: {', '.join(names) or 'it has none'}."
            )
    if not (signals := reading.signals()):
        raise UserError("The reading has no value. Give grid_kw, and each battery's power_kw and soc.")
    await service.accept(signals, _seconds(service, reading.at))
    return service.command


@routes.get("/api/v1/readings", response_model=ReadingsPage)
def readings(service: Live, start: Moment = None, end: Moment = None) -> Response:
    """The archive's readings from `start` up to `end`, by default those of the last day."""
    last = _seconds(service, end)
    first = _seconds(service, start) if start else (last or service.clock.now()) - 86_400
    if first and last and first > last:
        raise UserError("start is after end. Swap them.")
    found, site = service.archive.readings(first, last, MOST_ROWS + 1), service.site
    places = {
        f"{asset.name}_{suffix}": (kind, asset.name, key)
        for kind, assets in (("batteries", site.battery), ("devices", site.devices))
        for asset in assets
        for key, suffix in SUFFIXES.items()
    }
    rows = []
    for report in found[:MOST_ROWS]:
        rows.append(row := dict[str, Any](at=utc(report.at).isoformat()))
        for signal, value in report.signals.items():
            if signal in places:
                kind, name, key = places[signal]
                entry = row.setdefault(kind, {}).setdefault(name, {})
                entry[key] = bool(value) if key == "connected" else value
            else:
                row[signal] = value
    following = utc(found[-1].at).isoformat() if len(found) > MOST_ROWS else None
    return _json_in_pieces(rows, following)


@routes.get("/api/v1/setpoints")
async def setpoints(service: Live) -> Command:
    """What the devices are to do until `valid_until`. Without `--control`, `power_kw` is empty."""
    service.tick()
    return service.command


@routes.get("/api/v1/status")
async def status(service: Live) -> Status:
    """The fresh signals, the set-points, the peak and the alarms."""
    return service.status()


@routes.get("/api/v1/plan", responses={404: {"model": Problem, "description": "No plan is in force."}})
async def plan(service: Live) -> Response:
    """The plan in force: `issued_at`, `steps` as in plan.csv, `forecast`, and the keys of plan.json."""
    if not (service.plan() and service.planned):
        raise HTTPException(404, service.planning.failure or "A new plan is being made.")
    return Response(service.planned.text, media_type="application/json")


@routes.post(
    "/api/v1/replan",
    responses={
        202: {"model": Problem, "description": "The plan is still being made."},
        409: {"model": Problem, "description": "No plan could be made. The one in force goes on."},
    },
)
async def replan(service: Live) -> Response:
    """Plan again now, and return the new plan."""
    with suppress(TimeoutError):
        await asyncio.wait_for(service.planning.replan(), PLAN_WAIT_S)
        if failure := service.planning.failure:
            raise HTTPException(409, failure)
        return await plan(service)
    return JSONResponse({"detail": "The plan is still being made. GET /api/v1/plan will give it."}, 202)


@routes.post("/api/v1/ev-sessions")
async def add_session(service: Live, session: EvSession) -> Status:
    """Say what a vehicle needs and by when, or that it has left. A new plan follows."""
    await service.handle(session)
    return service.status()


@routes.put("/api/v1/import-cap")
async def set_cap(service: Live, cap: ImportCap) -> Status:
    """Cap the import for a while. It holds at once, and a new plan follows."""
    await service.handle(cap)
    return service.status()


@routes.put("/api/v1/pause")
async def set_pause(service: Live, pause: Pause) -> Status:
    """Release the devices for some minutes, or resume with 0."""
    await service.handle(pause)
    return service.status()


@routes.get("/api/v1/events")
def events(service: Live, start: Moment = None, end: Moment = None) -> list[dict[str, Any]]:
    """The newest 200 events of a range: alarms, requests, starts and stops."""
    found = service.archive.events(_seconds(service, start), _seconds(service, end), 200)
    return [event._asdict() for event in found]


@routes.get("/api/v1/timeline")
def last_day(service: Live) -> Timeline:
    """The last 24 hours in five-minute means, beside what the plans expected of them."""
    return timeline(service.site, service.archive, service.clock.now())


@routes.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Live) -> Response:
    """The status, for Prometheus."""
    return Response(metrics_text(service.status()), media_type="text/plain; version=0.0.4")


def _seconds(service: Service, time: datetime | None) -> float | None:
    return parse_time(time, service.site.timezone).timestamp() if time else None


def _json_in_pieces(rows: Iterable[dict[str, Any]], following: str | None) -> Response:
    """One long call to the encoder would hold the interpreter's lock, and with it control."""
    text = f'{{"readings":[{",".join(map(json.dumps, rows))}],"next":{json.dumps(following)}}}'
    return Response(text, media_type="application/json")


async def _refuse(_: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(
            f"The body is not JSON: {problem['ctx']['error']}."
            if problem["type"] == "json_invalid"
            else describe(problem | {"loc": problem["loc"][1:] or problem["loc"]})[:300]
            for problem in error.errors()[:5]
        )
    status = 507 if isinstance(error, ArchiveError) else 422
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")
