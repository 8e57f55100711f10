"""Compiles a checked config into a team that can answer."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from teamwright.agents.base import Agent, InputFilter, Team
from teamwright.agents.blueprint import Blueprint
from teamwright.agents.pipeline import Pipeline
from teamwright.agents.react import ReactAgent
from teamwright.agents.supervisor import Supervisor
from teamwright.config.nodes import Node
from teamwright.models.base import Model
from teamwright.models.factory import Models
from teamwright.models.prices import look_up
from teamwright.secrets import Redactor
from teamwright.settings import Settings
from teamwright.toolbox.base import Tool

if TYPE_CHECKING:
    from teamwright.agents.remote.client import Remote


def build_team(
    blueprint: Blueprint,
    settings: Settings,
    model: Model | None = None,
    intercept: Callable[[Tool], Tool] | None = None,
) -> Team:
    """`model` answers for every agent, if given. `intercept` may swap any tool as it is about to run."""
    models, config = Models(settings), blueprint.config
    remotes: dict[str, Remote] = {}
    input_filters: dict[str, InputFilter] = {}
    if not model:
        chains = (link for spec in config.models.values() for link in (spec, *spec.fallbacks))
        look_up(link for link in chains if not (link.offline or link.price))

    @cache
    def model_for(name: str) -> Model:
        return model or models.model(config.models[name])

    @cache
    def agent(name: str) -> Agent:
        node = config.nodes[name]
        children = {child: agent(child) for child in node.children}
        if node.type == "pipeline":
            return Pipeline(node, children)
        if node.type == "graph":
            from teamwright.agents.graph.agent import GraphAgent

            return GraphAgent(node, blueprint.graphs[name])
        if node.type == "remote":
            from teamwright.agents.remote.agent import RemoteAgent

            remotes[name] = (remote := RemoteAgent(node)).remote
            return remote
        plain = Supervisor(node, blueprint, children) if node.type == "supervisor" else ReactAgent(node)
        return with_middleware(node, plain) if name in blueprint.middleware else plain

    def with_middleware(node: Node, plain: ReactAgent) -> Agent:
        # Most teams have no middleware, and need not wait for LangChain's agents to import.
        from teamwright.agents.middleware.agent import MiddlewareAgent

        tools = [blueprint.toolbox.tools[name] for name in node.tools if name in blueprint.toolbox.tools]
        chat_model = None if model else models.chat_model(config.models[node.id])
        wrapped = MiddlewareAgent(plain, chat_model, tools, blueprint.middleware[node.id], config)
        if wrapped.input_filter:
            input_filters[node.id] = wrapped.input_filter
        return wrapped

    # LangChain's clients read their keys from os.environ as they are made.
    with blueprint.project.loading():
        agents = {name: agent(name) for name in config.nodes}
    return Team(
        blueprint=blueprint,
        agents=agents,
        models=models,
        model_for=model_for,
        intercept=intercept,
        redact=Redactor(config.secrets),
        history_size=blueprint.history_size,
        budget=settings.budget,
        remotes=remotes,
        input_filters=input_filters,
    )
