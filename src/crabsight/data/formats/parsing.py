"""Text into JSON, XML and YAML values, or an error that gives the place."""

import json
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from crabsight.core.i18n import tr
from crabsight.data.formats.raw import MalformedError

_TOO_DEEP = tr("its values are too long or too deeply nested")
_MAX_YAML_BYTES, _MAX_YAML_DEPTH, _MAX_YAML_ALIASES = 2**20, 50, 20


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise MalformedError(
            tr("line {line}, column {column}: not valid JSON", line=error.lineno, column=error.colno)
        ) from None
    except RecursionError, ValueError:
        raise MalformedError(_TOO_DEEP) from None


def parse_xml(text: str) -> Element:
    try:
        return ElementTree.fromstring(text.lstrip())
    except ParseError as error:
        raise MalformedError(tr("line {line}: not valid XML", line=error.position[0])) from None
    except DefusedXmlException:
        raise MalformedError(tr("it declares XML entities, which are never expanded")) from None


def parse_yaml(text: str) -> Any:
    """Scalars stay text, so that a class named "no" stays "no"."""
    depth = aliases = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > _MAX_YAML_DEPTH or aliases > _MAX_YAML_ALIASES or len(text) > _MAX_YAML_BYTES:
                raise MalformedError(_TOO_DEEP)
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise MalformedError(tr("line {line}: not valid YAML", line=mark.line + 1 if mark else 1)) from None
