"""The state as a router's model is shown it: with no secret, and with no mask, which a model would take for a value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wavetrail import settings
from wavetrail.record.active import masker_below_step
from wavetrail.record.encoder import Encoder
from wavetrail.record.masking import MASK, Secrecy


def without_secrets(fields: Mapping[str, Any]) -> Any:
    """`fields` as JSON. A value that is a secret is left out, and a secret inside a text is cut out of it."""
    return _without_masks(Encoder(masker_below_step(settings.current().mask)).encode(dict(fields)))


def field_text(field: str, value: Any) -> str:
    """A field that a prompt names, with the secrets inside it cut out. `{password}` asks for one, and gets it."""
    masker = masker_below_step(settings.current().mask)
    return str(value) if masker.secrecy(field) >= Secrecy.CREDENTIALS else MASK.sub("", masker.text(str(value)))


def _without_masks(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_masks(item) for item in value if not _is_mask(item)]
    if isinstance(value, dict):
        return {
            MASK.sub("", key): _without_masks(item)
            for key, item in value.items()
            if not (_is_mask(key) or _is_mask(item))
        }
    return MASK.sub("", value) if isinstance(value, str) else value


def _is_mask(value: Any) -> bool:
    if isinstance(value, dict):  # Bytes, a number or a SecretStr.
        return _is_mask(value.get("$value"))
    return isinstance(value, str) and MASK.fullmatch(value) is not None
