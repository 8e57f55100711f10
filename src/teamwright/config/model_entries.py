"""Checks openai_config.json and gives each agent and prompt tool its model and prompt."""

from functools import partial
from typing import Any

from teamwright.config.draft import NODES, TOOLS, Draft
from teamwright.config.entries import Entry, check_url
from teamwright.config.includes import IncludeError, Includes
from teamwright.config.merging import merge
from teamwright.config.models import ModelEntry, ModelSpec
from teamwright.config.prompts import VARIABLES, PromptSyntaxError, PromptTemplate
from teamwright.config.reading import PROMPT_KEYS, expand
from teamwright.config.report import Place
from teamwright.errors import nearest
from teamwright.settings import Settings

PROMPT_SOURCES = (*PROMPT_KEYS, "prompt_file")


class ModelEntries:
    def __init__(self, draft: Draft, settings: Settings) -> None:
        self._draft, self._settings = draft, settings
        self._places: dict[str, Place] = {}
        self.includes = Includes(settings.root)
        agents = [name for name, node in draft.nodes.items() if node.spec.has_model]
        users = [*agents, *(name for name in draft.tools if name in draft.models)]
        for name, entry in draft.models.items():
            self._check(name, entry, users)

        written = {name: prompt for name, entry in draft.models.items() if (prompt := self._prompt(name, entry))}
        self.prompts = {name: written[name] for name in users if name in written}
        for name in ("defaults", *agents):
            if name in written:
                self.check_variables(name, written[name], VARIABLES)
        for name, tool in draft.tools.items():
            if tool.spec.is_prompt and name in written and _takes_user(tool.spec.input_schema, written[name]):
                self._places[name].problem(
                    "`user` is the user who asks, as in {{ user.id }}, and never an argument. Rename the argument."
                )
        if "defaults" in written:
            self.prompts = dict.fromkeys(agents, written["defaults"]) | self.prompts

        self.default = merge(settings.env, self._written("defaults"), ModelEntry(), None)
        self.specs = {name: self._merge(name) for name in users}
        # Such a tool takes its server from `defaults`, which were not written for hosted tools.
        self.left_out = {name for name in users if self._inherits_host(name) and not _can_host(self.specs[name])}
        for name in sorted(self.left_out):
            draft.models[name].place.note("is offered to no agent, since its hosted tools need OpenAI's Responses API.")

    def check_variables(self, name: str, prompt: PromptTemplate, known: frozenset[str]) -> None:
        for variable in sorted(prompt.variables - known):
            self._places[name].problem(f"unknown variable '{variable}' in the prompt. {nearest(variable, known)}")

    def _written(self, name: str) -> ModelEntry:
        return self._draft.models[name].spec if name in self._draft.models else ModelEntry()

    def _inherits_host(self, name: str) -> bool:
        """Whether this is a prompt tool with hosted tools, whose entry leaves the provider and the API open."""
        tool, entry = self._draft.tools.get(name), self._written(name)
        return bool(tool and tool.spec.is_prompt and entry.tools and not entry.model_fields_set & {"provider", "api"})

    def _merge(self, name: str) -> ModelSpec:
        source = self.prompts[name].source if name in self.prompts else None
        spec = merge(self._settings.env, self._written("defaults"), self._written(name), source)
        if self._inherits_host(name) and not self._written(name).fallbacks:
            spec.fallbacks[:] = filter(_can_host, spec.fallbacks)
        # Without an entry that changes the provider, the fault lies in `defaults`.
        own = self._written(name).model_fields_set & {"provider", "fallbacks"}
        entry = self._draft.models.get(name if own else "defaults")
        if not entry or "model" in entry.lost or entry.place / "provider" in self._draft.report.explained:
            return spec
        for each in (spec, *spec.fallbacks):
            if not each.model:
                entry.place.problem(f"the provider '{each.provider}' needs a 'model'.")
        return spec

    def _check(self, name: str, entry: Entry[ModelEntry], users: list[str]) -> None:
        draft = self._draft
        # A pipeline calls no model, but an entry for every agent is a natural thing to write.
        if name != "defaults" and name not in users and name not in draft.nodes:
            draft.unknown(entry.place, "agent or tool", name, ["defaults", *users, *draft.tools], NODES, TOOLS)
        check_url(entry.spec.base_url, entry.place / "base_url")
        for index, fallback in enumerate(entry.spec.fallbacks):
            check_url(fallback.base_url, entry.place / "fallbacks" / index / "base_url")

    def _prompt(self, name: str, entry: Entry[ModelEntry]) -> PromptTemplate | None:
        keys = [key for key in PROMPT_SOURCES if getattr(entry.spec, key) is not None]
        if not keys:
            return None
        if len(keys) > 1:
            entry.place.problem(f"has both '{keys[0]}' and '{keys[1]}'. Keep one.")
        place = self._places[name] = entry.place / keys[0]
        value = getattr(entry.spec, keys[0])
        try:
            if keys[0] == "prompt_file":
                source = (self._settings.root / value).read_text(encoding="utf-8-sig")
                return PromptTemplate(source, includes=self.includes)
            return PromptTemplate(value, partial(self._expand, place), self.includes)
        except IncludeError as error:
            place.problem(f"{error}.")
        except PromptSyntaxError as error:
            where = f" in {place.show(value)}" if keys[0] == "prompt_file" else ""
            place.problem(f"invalid Jinja{where}, {error}. Put literal braces between {{% raw %}} and {{% endraw %}}.")
        except UnicodeDecodeError:
            place.problem(f"{place.show(value)} is not UTF-8 text. Save it as UTF-8.")
        except FileNotFoundError:
            place.problem(
                f"{place.show(value)} does not exist in the project's folder. {self._near_file(value)}".strip()
            )
        except (OSError, ValueError) as error:
            place.problem(f"{place.show(value)} cannot be read ({error}).")
        return None

    def _expand(self, place: Place, text: str) -> str:
        expanded = expand(text, place, self._settings.env)
        # A prompt's other problems do not follow from an unset variable.
        place.report.explained.discard(place)
        return expanded

    def _near_file(self, written: str) -> str:
        root = self._settings.root
        if (root / "config" / written).is_file():
            return f"Did you mean 'config/{written}'?"
        path = root / written
        siblings = [written.removesuffix(path.name) + file.name for file in path.parent.glob(f"*{path.suffix}")]
        return nearest(written, siblings) if siblings else ""


def _can_host(spec: ModelSpec) -> bool:
    return spec.offline or (spec.provider == "openai" and spec.api == "responses")


def _takes_user(schema: dict[str, Any] | None, prompt: PromptTemplate) -> bool:
    """Whether a prompt tool's `user` is meant as an argument. Without a schema, each variable is one, of text."""
    if "user" not in prompt.variables:
        return False
    if schema is None:
        return "user" not in prompt.objects
    fields = schema.get("properties")
    return "user" in (fields if isinstance(fields, dict) else schema)
