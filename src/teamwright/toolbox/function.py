"""A sync or async function, or a LangChain tool, as a `Tool`."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from teamwright.config.schema import Schema
from teamwright.context import ToolContext
from teamwright.text import Json
from teamwright.toolbox.arguments import Converter
from teamwright.toolbox.base import Tool
from teamwright.toolbox.calling import Threads, call, is_async
from teamwright.toolbox.results import MAX_YIELDS, json_value
from teamwright.toolbox.signature import Signature, SignatureError, bound_names, parameters_of


def as_tool(target: Any, *, has_schema: bool = False) -> Tool:
    """It has no name yet. Raises `SignatureError`. With a schema in config, type hints may be unreadable."""
    # Whoever made a LangChain tool has imported LangChain.
    if "langchain_core.tools" in sys.modules and isinstance(target, sys.modules["langchain_core.tools"].BaseTool):
        from teamwright.toolbox.langchain_tool import adapt

        return adapt(target)
    if inspect.isclass(target):
        raise SignatureError("it is a class. Give the path of a function or of a tool's instance")
    if not callable(target):
        raise SignatureError(f"it is a {type(target).__name__}, not a function")

    signature = Signature(parameters_of(target, lenient=has_schema))
    converter = Converter(signature.core_schema, {}, bound_names(target))
    converter.described = signature.schema

    def invoke(arguments: dict[str, Any], context: ToolContext) -> Any:
        keywords = converter.keywords(arguments) | dict.fromkeys(signature.contexts, context)
        positional = [keywords.pop(name) for name in signature.positional]
        return target(*positional, **keywords)

    documented = target.func if isinstance(target, partial) else target
    return tool_calling(invoke, inspect.getdoc(documented) or "", signature.schema, converter, is_async(target))


def tool_calling(
    invoke: Callable[[Json, ToolContext], Any], description: str, schema: Json, converter: Converter, on_loop: bool
) -> Tool:
    threads = Threads()

    def work(arguments: Json, context: ToolContext) -> Any:
        value = invoke(arguments, context)
        # Converting runs a generator's body, which belongs in the same thread.
        if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
            return _awaited(value, context)
        return json_value(value, context)

    async def run(arguments: Json, context: ToolContext) -> Any:
        return await call(partial(work, arguments, context), on_loop=on_loop, threads=threads)

    return Tool("", description, Schema(schema), run, converter=converter, threads=threads)


async def _awaited(value: Any, context: ToolContext) -> Any:
    if inspect.isawaitable(value):
        value = await value
    if not isinstance(value, AsyncIterator):
        return json_value(value, context)
    items = []
    async for item in value:
        items.append(item)
        if len(items) > MAX_YIELDS:
            break
    return json_value(iter(items), context)
