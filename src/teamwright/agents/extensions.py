"""Loads the user's code that nodes.json names: guardrail functions, tool filters, middleware and graphs."""

import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from teamwright.agents.guardrails import (
    AgentGuardrails,
    FunctionGuardrail,
    Guardrail,
    ModerationGuardrail,
    PatternGuardrail,
)
from teamwright.config.entries import Entry
from teamwright.config.nodes import GuardSpec, MiddlewareSpec, ModerationGuard, Node, PatternGuard
from teamwright.config.report import Place
from teamwright.context import ToolFilter
from teamwright.errors import RequestError, nearest
from teamwright.toolbox.imports import Importer
from teamwright.toolbox.signature import SignatureError, bound_names, parameters_of

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langgraph.pregel import Pregel

NO_CHECKPOINTER = "needs a LangGraph checkpointer, and runs are kept in a journal instead."
USE_APPROVAL = f"{NO_CHECKPOINTER} Set 'approval' on the tool in tools.json."


def load_guardrails(entry: Entry[Node], importer: Importer) -> AgentGuardrails | None:
    def side(specs: list[GuardSpec], key: str) -> list[Guardrail]:
        place = entry.place / "guardrails" / key
        return [rail for index, spec in enumerate(specs) if (rail := _guardrail(spec, place / index, importer))]

    rails = entry.spec.guardrails
    if rails is None or not (rails.input or rails.output):
        return None
    return AgentGuardrails(side(rails.input, "input"), side(rails.output, "output"))


def load_learned_routes(entry: Entry[Node], root: Path) -> Callable[[str], str | None] | None:
    node = entry.spec
    if not (node.learned_routes and node.agents):
        return None
    from teamwright.routing.router import Router

    again = f"python -m teamwright learn-routes {node.id} --save FILE"
    try:
        router = Router.read(root / node.learned_routes)
    except (OSError, ValueError) as error:
        problem = f"cannot be read ({error})"
    except RequestError:
        problem = "is not a file of learned routes"
    else:
        if (misfit := router.misfit(node)) is None:
            return router.worker_for
        # The file only saves calls, and the choices to learn from are made once the changed team is running.
        message = "%s no longer fits the team (%s), so the model of '%s' routes every request. To learn again, run: %s"
        logging.getLogger("teamwright").warning(message, node.learned_routes, misfit, node.id, again)
        return None
    (entry.place / "learned_routes").problem(f"{node.learned_routes} {problem}. Remove the key, or run: {again}")
    return None


def _guardrail(spec: GuardSpec, place: Place, importer: Importer) -> Guardrail | None:
    if isinstance(spec, ModerationGuard):
        return ModerationGuardrail()
    if isinstance(spec, PatternGuard):
        return PatternGuardrail(spec.match, spec.message, spec.hides)
    function = importer.load(spec.path, place / "path")
    if function is None:
        return None
    takes_user = "user" not in spec.args and _has_keyword(function, "user")
    if not _takes(function, spec.path, ["text"], spec.args | ({"user": {}} if takes_user else {}), place):
        return None
    name = spec.path.replace(":", ".").rpartition(".")[2]
    check = partial(function, **_typed(function, spec.args, place / "args"))
    return FunctionGuardrail(name, check, spec.hides, takes_user)


def _has_keyword(function: Any, name: str) -> bool:
    """Whether a parameter after the first has this name, and no `partial` has given it a value."""
    try:
        later = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):
        return False
    named = [each.name for each in later if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return name in named and name not in bound_names(function)


def load_tool_filter(entry: Entry[Node], importer: Importer) -> ToolFilter | None:
    path, place = entry.spec.tool_filter, entry.place / "tool_filter"
    function: ToolFilter | None = importer.load(path, place) if path else None
    return function if path and function and _takes(function, path, ["tools", "state"], {}, place) else None


def load_graph(entry: Entry[Node], importer: Importer) -> "Pregel[Any, Any, Any, Any] | None":
    path, place = entry.spec.graph_path, entry.place / "graph_path"
    if path is None or entry.spec.type != "graph":
        return None
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

    graph = importer.load(path, place)
    if isinstance(graph, StateGraph):
        try:
            graph = graph.compile()
        except Exception as error:
            place.problem(f"'{path}' does not compile: {error}")
            return None
    if graph is None:
        return None
    if not isinstance(graph, Pregel):
        place.problem(f"'{path}' is a {type(graph).__name__}, not a StateGraph, a compiled graph or an entrypoint.")
        return None
    builder = getattr(graph, "builder", None)
    if builder and "messages" not in builder.schemas[builder.input_schema]:
        place.problem(f"the state of '{path}' takes no `messages`. Base it on LangGraph's MessagesState.")
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        if getattr(each, "interrupt_before_nodes", None) or getattr(each, "interrupt_after_nodes", None):
            place.problem(f"'{path}' has a breakpoint, which asks nobody. Call `interrupt()` in a node instead.")
    return graph.copy({"checkpointer": None})


def load_middleware(entry: Entry[Node], importer: Importer) -> "list[AgentMiddleware[Any, Any, Any]]":
    loaded: dict[str, AgentMiddleware[Any, Any, Any]] = {}
    for index, written in enumerate(entry.spec.middleware):
        place = entry.place / "middleware" / index
        spec = MiddlewareSpec(path=written) if isinstance(written, str) else written
        target = importer.load(spec.path, place if isinstance(written, str) else place / "path")
        if target is None or (middleware := _middleware(target, spec, place)) is None:
            continue
        if reason := _unusable(middleware):
            place.problem(f"'{spec.path}' {reason}")
        elif middleware.name in loaded:
            place.problem(f"the agent already has a middleware named '{middleware.name}'. LangChain allows one.")
        loaded[middleware.name] = middleware
    return list(loaded.values())


def _middleware(target: Any, spec: MiddlewareSpec, place: Place) -> "AgentMiddleware[Any, Any, Any] | None":
    from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware

    if isinstance(target, AgentMiddleware):
        if spec.args:
            (place / "args").problem(f"'{spec.path}' is an instance, which takes no arguments.")
        return target
    if inspect.isclass(target) and issubclass(target, HumanInTheLoopMiddleware):
        place.problem(f"'{spec.path}' {USE_APPROVAL}")
        return None
    if not _takes(target, spec.path, [], spec.args, place):
        return None
    try:
        made = target(**_typed(target, spec.args, place / "args"))
    except (Exception, SystemExit) as error:
        place.problem(f"'{spec.path}' raised {type(error).__name__}: {error}")
        return None
    if isinstance(made, AgentMiddleware):
        return made
    place.problem(f"'{spec.path}' gives a {type(made).__name__}, not a LangChain AgentMiddleware.")
    return None


def _unusable(middleware: "AgentMiddleware[Any, Any, Any]") -> str | None:
    from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware

    if isinstance(middleware, HumanInTheLoopMiddleware):
        return USE_APPROVAL
    if getattr(middleware, "thread_limit", None) is not None:
        return f"with a thread_limit {NO_CHECKPOINTER} Use run_limit, or the agent's 'limits'."
    if isinstance(middleware, ToolRetryMiddleware):
        return "would never retry: a call runs once, and its error goes to the model, which may call again."
    for hook in ("wrap_model_call", "wrap_tool_call"):
        if _defines(middleware, hook) and not _defines(middleware, f"a{hook}"):
            return f"defines {hook} but not a{hook}. Agents run asynchronously, so make it async."
    return None


def has_hook(middleware: "AgentMiddleware[Any, Any, Any]", *names: str) -> bool:
    return any(_defines(middleware, name) or _defines(middleware, f"a{name}") for name in names)


def _defines(middleware: "AgentMiddleware[Any, Any, Any]", method: str) -> bool:
    from langchain.agents.middleware import AgentMiddleware

    return getattr(type(middleware), method) is not getattr(AgentMiddleware, method)


def may_redact(middleware: "AgentMiddleware[Any, Any, Any]") -> bool:
    """The rest of LangChain's own use their hooks to count, retry, summarise or pick tools."""
    from langchain.agents import middleware as stock

    kind = type(middleware)
    return kind is stock.PIIMiddleware or getattr(stock, kind.__name__, None) is not kind


def _takes(function: Any, path: str, positional: list[str], args: dict[str, Any], place: Place) -> bool:
    """Whether the function can be called with these arguments; reports why not."""
    if not callable(function):
        place.problem(f"'{path}' is a {type(function).__name__}, which cannot be called.")
        return False
    try:
        signature = inspect.signature(function)
    except ValueError:
        return True
    is_open = any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    names = list(signature.parameters)[len(positional) :]
    unknown = [] if is_open else [name for name in args if name not in names]
    for name in unknown:
        (place / "args" / name).problem(f"'{path}' has no parameter '{name}'. {nearest(name, names)}")
    try:
        return not unknown and signature.bind(*positional, **args) is not None
    except TypeError as error:
        place.problem(f"'{path}' cannot be called with ({', '.join([*positional, *args])}): {error}.")
        return False


def _typed(function: Callable[..., Any], args: dict[str, Any], place: Place) -> dict[str, Any]:
    """The arguments, with the text from a `${VAR}` converted to its parameter's type."""
    typed = dict(args)
    with suppress(SignatureError):
        for parameter in parameters_of(function, lenient=True):
            if (at := place / parameter.name).from_variable:
                try:
                    typed[parameter.name] = TypeAdapter(parameter.annotation).validate_python(args[parameter.name])
                except ValidationError as error:
                    at.problem(f"the variable's value is not valid. {error.errors()[0]['msg']}.")
                except PydanticUserError:
                    continue
    return typed
