"""Translates a pydantic `ValidationError` into one key path and one message with a suggestion."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from ...pipeline.errors import format_unknown_name
from ...pipeline.strict import KeyPathError
from ..config.yaml_file import KeyPath

_MESSAGES_BY_ERROR_TYPE = {
    "tuple_type": "Input should be a list",
    "union_tag_not_found": "each entry needs a `kind`",
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "Input should be a mapping, as `key: value`"),
}


class FormattedError(KeyPathError):
    """An error whose message is complete, and must not be prefixed with its key again."""


def get_fields_by_alias(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def iter_models(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from iter_models(argument)


def explain_error(error: ValidationError | KeyPathError, root_models: Sequence[type[BaseModel]]) -> tuple[KeyPath, str]:
    """Return the key path and the message. The error's locations are relative to one of `root_models`."""
    if isinstance(error, KeyPathError):
        return error.key_path, _format_message(error.key_path, error)
    # A misspelled key also causes a `missing` error, which is less informative.
    details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
    error_type, context = details["type"], details.get("ctx", {})
    path, parent_models = _resolve_location(details["loc"], root_models)
    if error_type == "extra_forbidden":
        valid_keys = (key for model in parent_models for key in get_fields_by_alias(model))
        return path, format_unknown_name("key", str(path[-1]), valid_keys)
    if error_type == "union_tag_invalid":
        valid_kinds = re.findall(r"'(.*?)'", context["expected_tags"])
        return (*path, "kind"), format_unknown_name("kind", context["tag"], valid_kinds)
    if isinstance(cause := context.get("error"), KeyPathError):
        path = (*path, *cause.key_path)
    key = _get_last_key(path)
    if error_type == "literal_error" and (choices := re.findall(r"'(.*?)'", context["expected"])):
        return path, format_unknown_name(key, str(details["input"]), choices)
    if error_type == "missing":
        return path, f"{key} is missing" if isinstance(path[-1], str) else f"{key}: give two values"
    if error_type == "string_type" and isinstance(details["input"], int | float | date):
        return path, f"{key}: YAML does not read this as text, so put it in quotes"
    return path, _format_message(path, cause or _MESSAGES_BY_ERROR_TYPE.get(error_type, details["msg"]))


def _get_last_key(path: KeyPath) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "scenario")


def _format_message(path: KeyPath, cause: Exception | str) -> str:
    return str(cause) if isinstance(cause, FormattedError) else f"{_get_last_key(path)}: {cause}"


def _resolve_location(location: KeyPath, models: Sequence[type[BaseModel]]) -> tuple[KeyPath, list[type[BaseModel]]]:
    """Return the key path in the file, and the models that could contain its last key.

    A pydantic `location` also names the union member that was tried: an expectation's `kind`, or a type like `float`.
    """
    path: list[int | str] = []
    parent_models, is_dict_key = list(models), False
    for part in location:
        tagged = [model for model in models if (kind := model.model_fields.get("kind")) and kind.default == part]
        if tagged and len(models) > 1:
            models = tagged
        elif part == "[key]":
            continue
        elif is_dict_key or isinstance(part, int):
            path.append(part)
            is_dict_key = False
        elif models or not re.fullmatch(r"float|str|int|.*\[.*", part):
            path.append(part)
            fields = [field for model in models if (field := get_fields_by_alias(model).get(part))]
            parent_models, models = list(models), [child for field in fields for child in iter_models(field.annotation)]
            is_dict_key = any(get_origin(field.annotation) is dict for field in fields)
    return tuple(path), parent_models
