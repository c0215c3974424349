"""Loads a YAML file within size limits, and maps key paths to line numbers for error messages."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from ...pipeline.errors import HeadlandError

MAX_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_VALUES = 200_000  # after alias expansion

type KeyPath = tuple[int | str, ...]  # the keys and list indices from the root to a value


class _Loader(yaml.SafeLoader):
    """Reports an invalid date, such as 30 February, with its line number."""

    def construct_date(self, node: yaml.ScalarNode) -> object:
        try:
            return self.construct_yaml_timestamp(node)
        except ValueError as error:
            message = f"cannot read {node.value!r} as a date: {error}"
            raise yaml.MarkedYAMLError(problem=message, problem_mark=node.start_mark) from None


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_date)


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > MAX_BYTES:
            raise HeadlandError(f"{path}: the file is larger than {MAX_BYTES:,} bytes")
        try:
            text = path.read_text(encoding="utf-8-sig")
            self._validate_depth(text)
            self._root = yaml.compose(text, yaml.SafeLoader)
            if self._root:
                self._count_values(self._root, {})
            self.content = yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            raise self._make_mark_error(error.problem_mark, str(error.problem)) from None
        except (yaml.YAMLError, ValueError) as error:  # not UTF-8 text
            raise HeadlandError(f"{path}: {str(error).splitlines()[0]}") from None

    def make_error(self, key_path: Sequence[int | str], message: str) -> HeadlandError:
        """Return an error with the line number of the deepest part of `key_path` that exists in the file."""
        marked_node = node = self._root
        for part in key_path:
            if isinstance(node, yaml.MappingNode):
                marked_node, node = next((pair for pair in node.value if pair[0].value == part), (marked_node, node))
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                marked_node = node = node.value[part]
        return self._make_mark_error(marked_node and marked_node.start_mark, message)

    def _make_mark_error(self, mark: object, message: str) -> HeadlandError:
        return HeadlandError(f"{self.path}:{getattr(mark, 'line', 0) + 1}: {message}")

    def _validate_depth(self, text: str) -> None:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._make_mark_error(event.start_mark, f"the file nests more than {MAX_DEPTH} levels deep")

    def _count_values(self, node: yaml.Node, counts: dict[int, int]) -> int:
        """Count values with aliases expanded, memoized in `counts`. Reject duplicate keys, which PyYAML accepts."""
        if isinstance(node, yaml.ScalarNode):
            return 1
        if id(node) not in counts:
            counts[id(node)] = MAX_VALUES  # so that a node that contains itself exceeds the limit
            children = node.value
            if isinstance(node, yaml.MappingNode):
                children, keys = [value for _, value in node.value], set()
                for key, _ in node.value:
                    if not isinstance(key, yaml.ScalarNode):
                        raise self._make_mark_error(key.start_mark, "a key must be a scalar, not a list or a mapping")
                    if key.value in keys:
                        raise self._make_mark_error(key.start_mark, f"duplicate key {key.value!r}")
                    keys.add(key.value)
            counts[id(node)] = 1 + sum(self._count_values(child, counts) for child in children)
        if counts[id(node)] > MAX_VALUES:
            raise self._make_mark_error(node.start_mark, f"with its aliases, the file has over {MAX_VALUES:,} values")
        return counts[id(node)]
