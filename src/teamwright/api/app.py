"""Puts the server together."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from teamwright import __version__
from teamwright.api.about import about_routes
from teamwright.api.access import Access
from teamwright.api.approvals import approval_routes
from teamwright.api.lifecycle import Lifecycle
from teamwright.api.process import prepare_process
from teamwright.api.protected_resource import resource_routes
from teamwright.api.protocols import protocol_routes
from teamwright.api.rate_limit import RateLimit
from teamwright.api.responses import ErrorReply, give_errors_one_shape
from teamwright.api.runs import run_routes
from teamwright.api.stalls import Stalls
from teamwright.api.threads import thread_routes
from teamwright.api.tokens import Tokens, token_routes
from teamwright.api.triggers import trigger_routes
from teamwright.api.usage import usage_routes
from teamwright.console.routes import markdown_router, pages
from teamwright.errors import ConfigError
from teamwright.runs.runtime import Runtime

# Uvicorn's code for a failed start, on which it gives up instead of spawning the worker again.
STARTUP_FAILURE = 3


def create_app(project: Path | str | Runtime | None = None) -> FastAPI:
    """The server of a project's folder, or of a Runtime that it will start. The latter is `app.state.runtime`.

    Given a folder whose config has problems, it prints them and exits. The app may be mounted in another.
    """
    try:
        runtime = project if isinstance(project, Runtime) else Runtime(project, recover=True)
        rate_limit = RateLimit(runtime.settings)
    except ConfigError as error:
        print(error, file=sys.stderr)
        raise SystemExit(STARTUP_FAILURE) from None
    settings = runtime.settings
    if runtime is not project:
        prepare_process()

    started = asyncio.Lock()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # An app that mounts this one may run its lifespan, and the first request then runs it a second time.
        if started.locked():
            yield
            return
        async with started, runtime, aclosing(rate_limit):
            yield

    errors: dict[int | str, dict[str, Any]] = {"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}}
    app = FastAPI(title=settings.root.name, version=__version__, lifespan=lifespan, redoc_url=None, responses=errors)
    app.state.runtime = runtime
    for routes in (run_routes, approval_routes, thread_routes, usage_routes, about_routes, protocol_routes):
        app.include_router(routes(runtime))
    app.include_router(trigger_routes(runtime, rate_limit))
    tokens = Tokens(runtime)
    app.include_router(token_routes(tokens))
    if "mcp" in settings.protocols:
        app.include_router(resource_routes(settings))
    app.include_router(markdown_router)
    app.include_router(pages(settings.root.name))
    give_errors_one_shape(app)
    _document_keys(app)
    app.add_middleware(Access, settings=settings, rate_limit=rate_limit, tokens=tokens)
    # A token is checked with the store's help, so a mounted app starts first.
    app.add_middleware(Lifecycle, runtime=runtime)
    if "openai" in settings.protocols:
        from teamwright.api.protocols.repeats import RefusedTries

        app.add_middleware(RefusedTries, runtime=runtime)
    if settings.cors_origins:
        allowed: dict[str, Any] = {
            "allow_methods": ["*"],
            "allow_headers": ["*"],
            "expose_headers": ["Retry-After", "WWW-Authenticate"],
        }
        app.add_middleware(CORSMiddleware, allow_origins=settings.cors_origins, **allowed)
    app.add_middleware(Stalls, shutdown_seconds=settings.shutdown_seconds)
    return app


def serve(app: FastAPI, host: str | None = None, port: int | None = None) -> None:
    """Runs the app, by default on HOST and PORT."""
    runtime: Runtime = app.state.runtime
    if any(spec.offline for spec in runtime.team.blueprint.config.models.values()):
        print("Answering with the offline stand-in, which is not a language model.", file=sys.stderr)
    uvicorn.run(app, host=host or runtime.settings.host, port=runtime.settings.port if port is None else port)


def _document_keys(app: FastAPI) -> None:
    """Keys are checked outside FastAPI's dependencies, so it does not know of them."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        spec = generate()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}, {}]
        return spec

    app.openapi = openapi  # type: ignore[method-assign]
