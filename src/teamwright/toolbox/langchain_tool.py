"""Adapts a LangChain tool. Imported only when config names one."""

import inspect
from contextlib import suppress
from copy import deepcopy
from inspect import Parameter
from typing import Annotated, Any

from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException
from pydantic import BaseModel
from pydantic_core import core_schema

from teamwright.config.schema import from_shorthand
from teamwright.context import ToolContext
from teamwright.errors import ToolError
from teamwright.toolbox import base
from teamwright.toolbox.arguments import Converter
from teamwright.toolbox.function import tool_calling
from teamwright.toolbox.signature import Signature, SignatureError, bound_names, tidy


def adapt(tool: BaseTool) -> base.Tool:
    schema, signature = _parameters(tool)
    wraps_function = isinstance(tool, StructuredTool | Tool)
    on_loop = getattr(tool, "coroutine", None) is not None if wraps_function else type(tool)._arun is not BaseTool._arun
    contexts = signature.contexts if signature else []
    converter = _converter(tool, signature)
    if signature and tool.args_schema is not None:
        # LangChain leaves the arguments alone if its schema is JSON. It would otherwise validate them a second time.
        tool = tool.model_copy(update={"args_schema": schema})

    def given(arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        values = converter.keywords(arguments)
        if signature is None:
            return values
        # LangChain makes up these two fields for a function's *args and **kwargs.
        real = {name: value for name, value in values.items() if value is not None or name not in ("args", "kwargs")}
        return real | dict.fromkeys(contexts, context)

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

    return tool_calling(ainvoke if on_loop else invoke, tool.description, schema, converter, on_loop)


def _converter(tool: BaseTool, signature: Signature | None) -> Converter:
    function = getattr(tool, "coroutine", None) or getattr(tool, "func", None) or tool._run
    defaults = {}
    with suppress(TypeError, ValueError):  # Not every callable has a signature.
        parameters = inspect.signature(function).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not Parameter.empty}
    model, bound = tool.args_schema, bound_names(function)
    if signature is None:
        return Converter(core_schema.any_schema(), defaults, bound)
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        return Converter(signature.core_schema, {}, bound)
    # The tool's own model has validators that the signature, which is made of its fields, lacks.
    placeholders = dict.fromkeys(signature.contexts, ToolContext("", None, "", "", ""))
    unpassed = {name: default for name, default in defaults.items() if name not in model.model_fields}
    return Converter(model.__pydantic_core_schema__, unpassed, bound, placeholders)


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
