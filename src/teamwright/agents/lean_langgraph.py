"""Imports LangGraph without two packages that it never uses here, and that would take 13 MB.

Its imports take one type from each. Python would run the whole package to reach that type's file, so the file is
imported by itself. Nothing is replaced: code that imports either package gets the real one, in the usual way.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

__all__ = ["Pregel"]

# The client of LangGraph's own server, which brings httpx, rich and pygments.
SDK_TYPES = "langgraph_sdk.auth.types"
# The models of LangSmith's whole REST API. Tracing does not need them.
LANGSMITH_TYPES = "langsmith.types.run_select_field"


def _import_alone(name: str) -> bool:
    """Says whether it did. If a release moves the file or ties it to its package, the usual import takes over."""
    top, *folders, _ = name.split(".")
    if name in sys.modules or not (package := find_spec(top)):
        return False
    places = [str(Path(place, *folders)) for place in package.submodule_search_locations or ()]
    spec = PathFinder.find_spec(name, places)
    if not spec or not spec.loader:
        return False
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except ImportError:
        del sys.modules[name]
        return False
    return True


_import_alone(SDK_TYPES)
_borrowed = _import_alone(LANGSMITH_TYPES)

from langgraph.pregel import Pregel  # noqa: E402

if _borrowed:
    # It holds only an alias, and its package would otherwise lack it as an attribute. The other file stays, so that
    # its classes exist once; its own package makes it an attribute.
    del sys.modules[LANGSMITH_TYPES]
