"""What the config of a call says about its run: tags, session and user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

_OWN_METADATA: Final = ("langgraph_", "checkpoint_", "ls_", "lc_", "__")
_OWN_TAGS: Final = ("seq:step:", "graph:step:", "map:key:", "branch:", "condition:", "langsmith:")
"""How the metadata keys and the tags begin that LangGraph and LangChain add by themselves."""


def tags_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """The run's tags: each of the config's `tags` as True, its `metadata`, and its `thread_id` and `run_id`."""
    tags: dict[str, Any] = {tag: True for tag in map(str, config.get("tags") or ()) if not tag.startswith(_OWN_TAGS)}
    metadata = config.get("metadata") or {}
    tags |= {key: value for key, value in metadata.items() if not str(key).startswith(_OWN_METADATA)}
    ids = {"thread_id": id_in(config, "thread_id"), "run_id": config.get("run_id")}
    return tags | {name: str(value) for name, value in ids.items() if value is not None}


def session_and_user(config: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """The run's session and user, also under the names that an application gives them for other tracing tools."""
    return id_in(config, "thread_id", "session_id", "langfuse_session_id"), id_in(config, "user_id", "langfuse_user_id")


def id_in(config: Mapping[str, Any], *names: str) -> str | None:
    """The first of these ids that the config has, as text, from its `configurable` or else its `metadata`."""
    values = ((config.get(part) or {}).get(name) for name in names for part in ("configurable", "metadata"))
    return next((str(value) for value in values if value is not None and value != ""), None)


def held_in(config: Mapping[str, Any]) -> list[Any]:
    """The values by which keys usually reach nodes. They are searched for secrets, since an error may quote them."""
    given = {key: value for key, value in config["configurable"].items() if not key.startswith("__")}
    return [each for each in (given or None, getattr(runtime_in(config), "context", None)) if each is not None]


def runtime_in(config: Mapping[str, Any]) -> Any:
    """LangGraph's `Runtime`, which has the call's `context=` and the writer of its custom stream."""
    return config["configurable"].get("__pregel_runtime")
