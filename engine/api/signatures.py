"""Options are declared once, in a dataclass, and appear in every function that takes them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from ...data_schema.checks import refuse_unknown

F = TypeVar("F", bound=Callable[..., Any])
_HEADING = "Parameters\n----------\n"


def takes(options: type) -> Callable[[F], F]:
    """Replace a function's `**options` by the fields of this class.

    They then stand in its signature, and in its docstring in place of the line `**options`. An
    unknown keyword is an error that suggests a known one, and an option given as None keeps its
    default.
    """

    def decorate(function: F) -> F:
        signature, added = inspect.signature(function), inspect.signature(options).parameters
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        whole = signature.replace(parameters=[*own, *added.values()])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            refuse_unknown(keywords, (key for key in whole.parameters if key != "self"), "option")
            given = {k: x for k, x in keywords.items() if x is not None or k not in added}
            return function(*arguments, **given)

        sections = ((inspect.getdoc(each) or "").partition(_HEADING)[2] for each in options.__mro__)
        described = "\n".join(filter(None, sections))
        checked.__doc__ = (inspect.getdoc(function) or "").replace("**options", described)
        vars(checked)["__signature__"] = whole
        return cast(F, checked)

    return decorate
