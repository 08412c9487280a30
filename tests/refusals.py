"""For property tests whose odd examples may be refused: enough of them must get through."""

from collections import Counter
from functools import wraps

import ddm_engine as ddm

_examples = Counter()


def unless_refused(function, *arguments, **keywords):
    """The function's result, or None if it raises the package's own error."""
    _examples["tried"] += 1
    try:
        result = function(*arguments, **keywords)
    except ddm.DDMError:
        return None
    _examples["accepted"] += 1
    return result


def accepting(least):
    """Fail a property test unless this share of its calls of `unless_refused` gave a result."""

    def decorate(test):
        @wraps(test)
        def counted(*arguments, **keywords):
            _examples.clear()
            test(*arguments, **keywords)
            assert _examples["accepted"] >= max(least * _examples["tried"], 1), _examples

        return counted

    return decorate
