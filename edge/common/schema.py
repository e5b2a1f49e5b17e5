"""Explicit schemas for stored formats, so that renaming an attribute never changes a file."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Schema(Generic[T]):
    """Converts between objects and records of JSON-compatible values.

    Args:
        factory: Creates an object from its attributes.
        keys: The stored keys, in order. A key is also the attribute's name unless it is `renamed`.
        renamed: The attribute for each stored key that has another name.
        nested: The schema for each stored key whose value is an object or a list of objects.
    """

    def __init__(
        self,
        factory: Callable[..., T],
        keys: str,
        renamed: Mapping[str, str] | None = None,
        nested: Mapping[str, "Schema[Any]"] | None = None,
    ) -> None:
        self._factory, self._nested = factory, nested or {}
        self._attributes = {key: (renamed or {}).get(key, key) for key in keys.split()}

    def to_record(self, instance: T) -> dict[str, Any]:
        record = {key: getattr(instance, name) for key, name in self._attributes.items()}
        for key, schema in self._nested.items():
            if isinstance(value := record[key], list):
                record[key] = [*map(schema.to_record, value)]
            elif value is not None:
                record[key] = schema.to_record(value)
        return record

    def from_record(self, record: Mapping[str, Any]) -> T:
        """Lists become tuples. An unknown key raises KeyError, and a missing one TypeError."""
        attributes = {}
        for key, value in record.items():
            if key in self._nested and value is not None:
                value = self._nested[key].from_record(value)
            attributes[self._attributes[key]] = tuple(value) if isinstance(value, list) else value
        return self._factory(**attributes)
