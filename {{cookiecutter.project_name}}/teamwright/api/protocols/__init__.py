"""The same agents for OpenAI, MCP and AG-UI clients."""

from fastapi import APIRouter

from teamwright.runs.runtime import Runtime


def protocol_routes(runtime: Runtime) -> APIRouter:
    return APIRouter()
