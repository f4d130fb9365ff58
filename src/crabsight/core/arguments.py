"""The checks that public functions get, so that a slip in a script is named as one on the command line is."""

import difflib
import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, cast, get_type_hints

import numpy as np
from typeguard import TypeCheckError, check_type

from crabsight.core.errors import CrabsightError


def checked[Function: Callable[..., Any]](function: Function) -> Function:
    """`function`, raising `CrabsightError` for an argument that it lacks or whose type does not fit its annotation."""
    signature, hints = inspect.signature(function), get_type_hints(function)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - signature.parameters.keys():
            known = difflib.get_close_matches(name, signature.parameters, 1) or signature.parameters
            raise CrabsightError(f"{function.__name__}() has no argument {name!r}. Use {', '.join(known)}.")
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise CrabsightError(f"{function.__name__}(): {error}. See help(crabsight.{function.__name__}).") from None
        for name, value in bound.arguments.items():
            if isinstance(value, np.generic):
                bound.arguments[name] = value.item()
            try:
                check_type(bound.arguments[name], hints[name])
            except TypeCheckError:
                wanted = re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(hints[name]))
                raise CrabsightError(
                    f"{function.__name__}(): {name} cannot be this {type(value).__name__}. Give {wanted}."
                ) from None
        return function(*bound.args, **bound.kwargs)

    return cast(Function, call)
