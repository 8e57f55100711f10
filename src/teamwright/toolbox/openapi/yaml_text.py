"""YAML as OpenAPI means it: version 1.2, in which `no`, `12:30` and `2024-01-31` are text."""

import gc
import json
import re
from typing import Any, ClassVar

import yaml
from yaml.composer import Composer

MOST_REPEATED_CHARS = 20_000_000
PLAIN_VALUES = {
    "null": (r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    "bool": (r"true|True|TRUE|false|False|FALSE", "tTfF"),
    "int": (r"[-+]?(0|[1-9][0-9]*)", "-+0123456789"),
    "float": (r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,2})?", "-+.0123456789"),
    "merge": (r"<<", "<"),
}


class _Loader(Composer, yaml.CSafeLoader):
    """Composes in Python, since the C code refuses an anchor that is used again, and crashes on deep nesting."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        Composer.__init__(self)
        self._sizes: dict[str, int] = {}
        self._total = self._repeated = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts as it goes, since a few aliases of aliases can stand for gigabytes."""
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            size = self._sizes.get(str(event.anchor), 0)
            self._total += size
            self._repeated += size
            if self._repeated > MOST_REPEATED_CHARS:
                raise ValueError(f"its aliases repeat more than {MOST_REPEATED_CHARS:,} characters")
            return super().compose_node(parent, index)
        self.anchors.pop(event.anchor, None)
        before = self._total
        self._total += 1 + len(getattr(event, "value", ""))
        node = super().compose_node(parent, index)
        self._sizes[event.anchor] = self._total - before
        return node


for _tag, (_pattern, _first) in PLAIN_VALUES.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), list(_first))


def yaml_as_json(data: bytes) -> str:
    """Raises ValueError."""
    # All that is parsed stays alive to the end, and looking through it for garbage would take most of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return json.dumps(yaml.load(data, _Loader), default=str, skipkeys=True)
    except yaml.reader.ReaderError as error:
        raise ValueError(
            f"byte {error.position:,} is a control character or not UTF-8. Save the file as UTF-8 text"
        ) from None
    except (yaml.YAMLError, KeyError) as error:
        raise ValueError(str(error).replace('in "<byte string>",', "at")) from None
    finally:
        if collecting:
            gc.enable()
