"""What can be known to be wrong with a model without calling it."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec

from teamwright.config.merging import account_headers, is_openai_url
from teamwright.config.models import ModelSpec
from teamwright.errors import nearest
from teamwright.models.providers import KEY_VARIABLES, KEYLESS, PACKAGES, api_key, azure_endpoint
from teamwright.settings import Settings

OFFLINE_OFFER = "To try the project without a key, set OPENAI_MODEL=offline."


def model_problems(spec: ModelSpec, settings: Settings) -> list[str]:
    problems = list(own_problems(spec, settings.env))
    for fallback in spec.fallbacks:
        problems += [
            f"fallback '{fallback.model}': {p}" for p in own_problems(fallback, settings.env) if p not in problems
        ]
        if fallback.acts and not spec.acts:
            problems.append(f"fallback '{fallback.model}' has a hosted MCP tool, which only the first model may have.")
    return problems


def moderation_problem(spec: ModelSpec, env: Mapping[str, str]) -> str | None:
    """Says why the text of an agent with this model cannot be moderated. A model's own missing key is told apart."""
    server = moderation_server(spec, env)
    is_keyless_server = not is_openai_url(server.base_url) and not spec.offline
    if server is spec or server.api_key or is_keyless_server:
        return None
    return (
        "moderation needs an OpenAI key, whichever model answers, and would block every request without one. "
        "Set OPENAI_API_KEY in .env, or remove the moderation guardrail."
    )


def moderation_server(spec: ModelSpec, env: Mapping[str, str]) -> ModelSpec:
    """Returns the agent's own server if that speaks OpenAI's API, and otherwise the environment's."""
    if spec.provider == "openai" and not spec.offline:
        return spec
    key, base_url = (env.get(name, "").strip() or None for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"))
    return ModelSpec(api_key=key, base_url=base_url, headers=account_headers(env))


def own_problems(spec: ModelSpec, env: Mapping[str, str]) -> Iterator[str]:
    """Leaves out those of its fallbacks."""
    if spec.offline:
        return
    if spec.provider not in PACKAGES:
        yield f"'{spec.provider}' is not a provider. {nearest(spec.provider, PACKAGES)}"
        return
    yield from _openai_problems(spec) if spec.provider == "openai" else _provider_problems(spec, env)
    if spec.speaks_openai and spec.stop and spec.api == "responses":
        yield 'the Responses API takes no stop sequences. Remove "stop", or set "api": "chat".'
    if not (api_key(spec, env) or "").isprintable() or not (api_key(spec, env) or "").isascii():
        yield "the API key holds a line break, a curly quote or another character that no key has. Copy it again."
    for name, value in spec.headers.items():
        if not (name + value).isprintable():
            yield f"the header {name!r} holds a line break or another control character."
    if any(not isinstance(tool.get("type"), str) for tool in spec.tools):
        yield 'each hosted tool needs a "type", such as "web_search", "file_search" or "mcp".'


def _openai_problems(spec: ModelSpec) -> Iterator[str]:
    # Many compatible servers need no key.
    if not spec.api_key and not spec.headers and is_openai_url(spec.base_url):
        yield f"there is no API key. Set OPENAI_API_KEY in .env. {OFFLINE_OFFER}"
    if spec.tools and spec.api == "chat":
        yield 'hosted tools need the Responses API. Set "api": "responses" if the server has it, or remove "tools".'


def _provider_problems(spec: ModelSpec, env: Mapping[str, str]) -> Iterator[str]:
    package = PACKAGES[spec.provider]
    if find_spec(package.replace("-", "_")) is None:
        yield f"the provider '{spec.provider}' needs a package. Install it with: pip install {package}"
    keyless = any(env.get(name) or spec.options.get(name) for name in KEYLESS.get(spec.provider, ()))
    if spec.provider in KEY_VARIABLES and not keyless and not api_key(spec, env):
        yield f"there is no API key. Set {KEY_VARIABLES[spec.provider][0]} in .env. {OFFLINE_OFFER}"
    if spec.provider == "azure_openai" and not azure_endpoint(spec, env):
        yield 'Azure needs an endpoint. Set "base_url", or AZURE_OPENAI_ENDPOINT in .env.'
    if spec.tools:
        yield f"hosted tools need the provider 'openai', not '{spec.provider}'. Remove them or change the provider."
