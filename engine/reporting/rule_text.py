"""A rule as lines to read, and as an SQL expression."""

from collections.abc import Iterator

from ..advertising.conditions import Condition, Value
from ..advertising.rule import Known, Rule, Split, Tree
from .formatting import printable, seconds

_INDENT = "    "


def _number(value: Value) -> str:
    return f"{value:.15g}"


def _in_words(condition: Condition) -> str:
    if condition.test == "missing":
        return f"{condition.column} is missing"
    value = _number(condition.value) if type(condition.value) is float else str(condition.value)
    return f"{condition.column} is {'at most ' * (condition.test == 'at most')}{value}"


def _lines(tree: Tree) -> Iterator[str]:
    if not isinstance(tree, Split):
        yield f"show {seconds(tree)}"
        return
    for opening, side in ((f"if {_in_words(tree.condition)}:", tree.yes), ("otherwise:", tree.no)):
        if isinstance(side, Split):
            yield from (opening, *(_INDENT + line for line in _lines(side)))
        else:
            yield f"{opening} show {seconds(side)}"


def rule_text(rule: Rule) -> str:
    unknown = f"for a value that the data did not have: show {seconds(rule.fallback)}"
    return "\n".join(map(printable, [*_lines(rule.tree), *([unknown] if rule.known else [])]))


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _literal(value: Value) -> str:
    if isinstance(value, str):
        return "'" + value.lower().replace("'", "''") + "'"
    return str(value).upper() if isinstance(value, bool) else _number(value)


def _operand(column: str, like: Value) -> str:
    """Labels are compared without their letter case and padding, as everywhere."""
    text = f"lower(trim(CAST({_name(column)} AS VARCHAR)))"
    return text if isinstance(like, str) else _name(column)


def _is_missing(column: str, known: Known) -> str:
    if known.levels and isinstance(known.levels[0], str):
        return f"coalesce({_operand(column, '')}, '') = ''"
    return f"{_name(column)} IS NULL"


def _test(condition: Condition, known: Known) -> str:
    column, value = condition.column, condition.value
    if condition.test == "missing":
        return _is_missing(column, known)
    return f"{_operand(column, value)} {'=' if condition.test == 'is' else '<='} {_literal(value)}"


def _case(tree: Tree, rule: Rule) -> list[str]:
    if not isinstance(tree, Split):
        return [_number(tree)]
    test = _test(tree.condition, rule.known[tree.condition.column])
    return _choice(test, _case(tree.yes, rule), _case(tree.no, rule))


def _choice(test: str, yes: list[str], no: list[str]) -> list[str]:
    (first, *more), (other, *rest) = yes, no
    body = [f"WHEN {test} THEN {first}", *more, f"ELSE {other}", *rest]
    return ["CASE", *(_INDENT + line for line in body), "END"]


def _unknown(column: str, known: Known) -> Iterator[str]:
    missing = _is_missing(column, known)
    if not known.missing:
        yield missing
    if known.levels:
        levels = ", ".join(map(_literal, known.levels))
        yield f"(NOT {missing} AND {_operand(column, known.levels[0])} NOT IN ({levels}))"


def rule_sql(rule: Rule) -> str:
    """In standard SQL. Its value is the length in seconds."""
    lines = _case(rule.tree, rule)
    if tests := [test for each in rule.known.items() for test in _unknown(*each)]:
        lines = _choice(" OR ".join(tests), [_number(rule.fallback)], lines)
    return "\n".join(lines)
