"""Where a model or an embedder connects, with which credential, and what else the app has set on it.

A library's constructor fills in fields of its own, such as a table of what the model can do. Those change
with each release, so what it fills in is noted, and counts as a default.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseLanguageModel
from pydantic import SecretStr

from harness.capture.bodies.fingerprint import is_app_class
from harness.capture.details.credentials import credential
from harness.capture.details.settings import declared_by_the_app, fields_of, setting
from harness.frameworks.names import GRAPH_PACKAGES, package_of
from harness.patching.wrapping import wrap_method
from harness.secrets.detection import names_a_secret
from harness.values.frozen import Frozen

if TYPE_CHECKING:
    from harness.capture.tape import Tape

_IN_THE_CONFIG = ("callbacks", "tags", "metadata")

_filled_in: dict[tuple[type, str], list[Frozen]] = {}  # by class and field


def watch_constructors(tape: Tape) -> None:
    def initialise(original: Callable[..., None], model: Any, /, *args: Any, **given: Any) -> None:
        original(model, *args, **given)
        if tape.freezes_requests:
            _note_what_was_filled_in(model, given)

    wrap_method(BaseLanguageModel, "__init__", initialise)


def connection_of(*holders: object) -> Frozen:
    """A model's endpoints and credentials. Each holder is the model, its client, or a dict of options."""
    of_clients, endpoints, secrets = set[str](), set[str](), set[str]()
    for holder in holders:
        fields = holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})
        for field, value in list(fields.items()):
            if secret := _secret_in(field, value):
                secrets.add(secret)
            elif isinstance(value, str):
                endpoints.add(value if _is_an_endpoint(field, value) else "")
            elif "proxy" not in field:
                of_clients.add(_base_url(value))
        of_clients.add(_base_url(holder))
    # A client's address is the one in effect. It begins with the field that it was made from.
    whole = {url.rstrip("/") for url in of_clients - {""}}
    whole |= {
        url.rstrip("/")
        for url in endpoints - {""}
        if not any(one.startswith(url.rstrip("/")) for one in whole)
    }
    return _added_to_requests(holders) | {
        "endpoint": list(map(_endpoint, sorted(whole))),
        "credential": [credential(secret) for secret in sorted(secrets)],
    }


def headers_among(options: Mapping[str, Any]) -> dict[str, Any]:
    """A holder for those that are given with one call."""
    return {name: value for name, value in options.items() if name.endswith("headers")}


def _added_to_requests(holders: tuple[object, ...]) -> dict[str, Frozen]:
    """Headers and query parameters under any field's name, so that two frameworks' models can be compared."""
    added: dict[str, dict[str, Any]] = {"headers": {}, "query": {}}
    for holder in holders:
        for field, value in list(
            (holder if isinstance(holder, Mapping) else getattr(holder, "__dict__", {})).items()
        ):
            kind = field.rpartition("_")[2]
            if kind in added and isinstance(value, Mapping) and not field.startswith("_"):
                added[kind] |= {name: held for name, held in value.items() if name.lower() != "user-agent"}
            elif kind == "organization" and isinstance(value, str):
                added["headers"]["openai-organization"] = value
    return {kind: described for kind, values in added.items() if (described := setting(kind, values))}


def class_and_fields_of(model: Any) -> Frozen:
    """The app's own class is known by its code instead of its name."""
    cls: type = type(model)
    found: dict[str, Frozen] = {"class": next(one for one in cls.__mro__ if not is_app_class(one)).__name__}
    is_an_engines = package_of(cls.__module__) in GRAPH_PACKAGES  # each has its own wrapper for a function
    for field, value in () if is_an_engines else fields_of(model).items():
        if field not in _IN_THE_CONFIG and not _is_of_the_connection(field, value):
            described = setting(field, value)
            if described not in _filled_in.get((cls, field), ()):
                found[field] = described
    return found


def _note_what_was_filled_in(model: Any, given: Mapping[str, Any]) -> None:
    cls: Any = type(model)
    # A constructor may take a value under another name.
    values = [value for value in given.values() if type(value) is not bool]
    for field, value in fields_of(model).items():
        alias = getattr(cls.model_fields.get(field), "alias", None)
        is_given = field in given or alias in given or any(value is one for one in values)
        if not (is_given or field in declared_by_the_app(cls) or field in _IN_THE_CONFIG):
            known, described = _filled_in.setdefault((cls, field), []), setting(field, value)
            known += [] if described in known else [described]


def _is_of_the_connection(field: str, value: Any) -> bool:
    return bool(_secret_in(field, value)) or (isinstance(value, str) and _is_an_endpoint(field, value))


def _secret_in(field: str, value: Any) -> str:
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    return value if isinstance(value, str) and names_a_secret(field) else ""


def _is_an_endpoint(field: str, text: str) -> bool:
    return text.startswith(("http://", "https://")) and "proxy" not in field


def _base_url(client: Any) -> str:
    """Read without running a property, which may connect."""
    held = getattr(client, "__dict__", {})
    url = (
        str(held.get("_base_url") or held.get("_configured_base_url") or "")
        if not isinstance(client, type)
        else ""
    )
    return url if _is_an_endpoint("", url) else ""


def _endpoint(url: str) -> Frozen:
    parts = urlsplit(url)
    if "@" not in parts.netloc and not parts.query:
        return url
    return credential(url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path} ")
