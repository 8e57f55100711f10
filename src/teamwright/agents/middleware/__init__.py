"""Agents that have LangChain middleware. Other teams never import this."""
