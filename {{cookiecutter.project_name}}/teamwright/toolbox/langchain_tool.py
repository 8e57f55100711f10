"""Adapts a LangChain tool. Imported only when config names one."""

from collections.abc import Callable
from copy import deepcopy
from functools import wraps
from inspect import Parameter
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from pydantic import BaseModel

from teamwright.context import ToolContext
from teamwright.errors import ToolError
from teamwright.spec.schema import from_shorthand
from teamwright.toolbox.calling import contained
from teamwright.toolbox.signature import Signature, SignatureError, tidy

Invoke = Callable[[dict[str, Any], ToolContext], Any]


def describe(tool: BaseTool) -> tuple[str, dict[str, Any], Invoke, bool]:
    """Its description, its parameters, how to call it, and whether that is async."""
    schema, signature = _parameters(tool)
    wraps_function = isinstance(tool, StructuredTool | Tool)
    coroutine = getattr(tool, "coroutine", None)
    on_loop = coroutine is not None if wraps_function else type(tool)._arun is not BaseTool._arun
    if wraps_function and coroutine:
        # LangChain runs it in a task of its own, where sys.exit() would stop the event loop.
        @wraps(coroutine)
        async def safe(*args: Any, **kwargs: Any) -> Any:
            return await contained(coroutine(*args, **kwargs))

        tool = tool.model_copy(update={"coroutine": safe})

    def given(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        if signature is None:
            return arguments
        signature.convert(arguments)
        return arguments | dict.fromkeys(signature.contexts, context)

    def invoke(arguments: dict[str, Any], context: ToolContext) -> Any:
        try:
            return tool.run(given(arguments, context))
        except ToolException as error:
            raise ToolError(str(error)) from error

    async def ainvoke(arguments: dict[str, Any], context: ToolContext) -> Any:
        try:
            return await tool.arun(given(arguments, context))
        except ToolException as error:
            raise ToolError(str(error)) from error

    return tool.description, schema, ainvoke if on_loop else invoke, on_loop


def _parameters(tool: BaseTool) -> tuple[dict[str, Any], Signature | None]:
    if isinstance(tool.args_schema, dict):
        return {"additionalProperties": False} | tidy(deepcopy(tool.args_schema)), None
    if isinstance(tool, Tool) and tool.args_schema is None:
        return from_shorthand({"input": "string"}), None
    model = tool.tool_call_schema
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise SignatureError("its args_schema is a pydantic 1 model. Use pydantic 2")
    fields = model.model_fields
    for name, field in getattr(tool.get_input_schema(), "model_fields", {}).items():
        if name not in fields and field.is_required():
            raise SignatureError(f"nothing fills its injected argument '{name}'. Use a function with a ToolContext")
    signature = Signature(
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=Annotated[field.annotation, field])
        for name, field in fields.items()
    )
    return signature.schema, signature
