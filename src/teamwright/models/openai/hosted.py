"""Tools that OpenAI runs on its side: web search, file search and remote MCP servers."""

from teamwright.models.adapter import hosted_type
from teamwright.models.base import Reply
from teamwright.models.failures import CallFailed
from teamwright.text import Json


def check_outcome(items: list[Json], reply: Reply) -> None:
    """A model words a failed action as readily as a done one, so the output's items decide."""
    calls = [item for item in items if item.get("type") == "mcp_call"]
    failed = [call for call in calls if call.get("error") or call.get("status") not in (None, "completed")]
    acted = len(calls) > len(failed)
    if failed:
        errors = [call.get("error") for call in failed]
        # Only the tool's own refusal shows that nothing happened. A lost connection does not.
        refused = all(isinstance(error, dict) and error.get("type") == "mcp_tool_execution_error" for error in errors)
        reason = f"called '{failed[0].get('name')}' on the MCP server '{failed[0].get('server_label')}', which failed"
        raise CallFailed(reason, detail=str(errors[0] or ""), in_doubt=acted or not refused)
    for item in items:
        server = f"the MCP server '{item.get('server_label')}'"
        if item.get("type") == "mcp_approval_request":
            advice = 'Set "require_approval": "never" on the hosted tool, and "approval": true in config/tools.json.'
            reason = f"did not call '{item.get('name')}' on {server}, because OpenAI asked for approval"
            raise CallFailed(reason, advice=advice, in_doubt=acted)
        if item.get("type") == "mcp_list_tools" and item.get("error"):
            advice = "Check its server_url and credentials."
            raise CallFailed(
                f"could not list the tools of {server}", detail=str(item["error"]), advice=advice, in_doubt=acted
            )
    if acted and (reply.finish != "stop" or not (reply.text.strip() or reply.calls)):
        raise CallFailed("called a tool on an MCP server and then gave no complete reply")
    searches = [item for item in items if item.get("type") in ("web_search_call", "file_search_call")]
    if searches and all(search.get("status") == "failed" for search in searches):
        raise CallFailed("could not run its hosted search", "retry", advice="Try again.", in_doubt=acted)


def hosted_tool(tool: Json) -> Json:
    if tool["type"] != "mcp":
        return {**tool, "type": hosted_type(tool["type"])}
    if not any(str(tool.get(name) or "").strip() for name in ("server_url", "connector_id", "tunnel_id")):
        raise CallFailed(
            f"was not called, because the server_url of its MCP tool '{tool.get('server_label', '')}' is not set",
            advice="Set it in config/openai_config.json, or set the variable that it names in .env.",
            in_doubt=False,
        )
    # An unset variable leaves an empty string, which OpenAI would refuse.
    return {name: value for name, value in tool.items() if value != ""}
