"""Whether a text column is a factor, and what its levels are."""

import ast
import re
from collections.abc import Mapping

from ..errors import DataError
from ..io.columns import as_number, stray_text
from ..limits import MAX_LEVELS
from ..names import listed, shown, suggestion
from .design import level_key
from .syntax import Expression

# A number as people write it: with separators, a currency, a percent sign or a minus at either
# end, or as a decimal with a unit. Labels such as 4G and 18-24 are not numbers.
_NUMBER_LIKE = re.compile(
    r"[-+\u2212\u2013($€£¥\s]*"
    r"([.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-\u2212%$€£¥)]{0,2}|\d*[.,]\d+\s*[^\W\d]{1,4})"
)


def refuse_stray_text(name: str, tally: Mapping[str, int]) -> None:
    """A column is not a factor if half of its rows, or of its values, look like numbers."""
    numeric = [label for label in tally if _NUMBER_LIKE.fullmatch(label)]
    stray = [label for label in tally if as_number(label) is None]
    rows = sum(tally[label] for label in numeric)
    if stray and (2 * rows >= sum(tally.values()) or 2 * len(numeric) >= len(tally)):
        remedy = f". If it is a factor, write C({name if name.isidentifier() else f'`{name}`'})"
        raise stray_text(name, sum(tally[label] for label in stray), stray[0], remedy)


def refuse_identifier(expression: Expression, tally: Mapping[str, int]) -> None:
    if len(tally) > MAX_LEVELS:
        raise DataError(
            f"{_name(expression)} has at least {len(tally):,} levels, such as "
            f"{listed(list(tally)[:2])}, and the limit is {MAX_LEVELS:,}. If it is an identifier, "
            "leave it out of the formula, and use it as cluster or with --by."
        )


def formula_levels(expression: Expression, tally: Mapping[str, int]) -> tuple[str, ...]:
    """The levels in order, after the reference level."""
    spelling = _spellings(expression, tally)
    if len(spelling) == 1:
        raise DataError(
            f"{_name(expression)} is constant: every usable row holds {listed(spelling.values())}. "
            "Leave it out of the formula."
        )
    levels = _in_order(spelling)
    if expression.reference is None:
        return (levels[-1], *levels[:-1]) if expression.sum_coded else levels
    reference = spelling.get(level_key(expression, expression.reference))
    if reference is None:
        raise _no_level(expression, str(expression.reference), levels)
    return (reference, *(level for level in levels if level != reference))


def merged_levels(expression: Expression, tally: Mapping[str, int]) -> list[str]:
    """A sentence, if some levels differ only in their letter case and so are taken as one."""
    spelling = _spellings(expression, tally)
    pairs = [(spelling[level_key(expression, label)], label) for label in sorted(tally)]
    if not (
        merged := [pair for pair in pairs if pair[0] != pair[1] and as_number(pair[1]) is None]
    ):
        return []
    examples = "; ".join(f"{shown(other)} as {shown(usual)}" for usual, other in merged[:3])
    column = ast.unparse(expression.tree)
    return [
        f"Levels of {column} that differ only in letter case are one level: {examples}. "
        f"To keep them apart, write C({column}, match_case=True)."
    ]


def table_levels(
    expression: Expression, tally: Mapping[str, int], named: list[str]
) -> tuple[str, ...]:
    """The data's levels and the table's. Those that the table does not name add nothing."""
    seen = _spellings(expression, tally)
    spelling = {level_key(expression, level): level for level in named}
    absent = [level for key, level in spelling.items() if key not in seen]
    if absent and len(seen.keys() - spelling.keys()) > 1:
        raise _no_level(expression, absent[0], _in_order(seen))
    if expression.sum_coded and len(seen.keys() - spelling.keys()) != 1:
        raise DataError(f"{_name(expression)} needs a coefficient for each level but one.")
    first = [seen[key] for key in seen.keys() - spelling.keys()] if expression.sum_coded else []
    return tuple(dict.fromkeys([*first, *_in_order(seen | spelling)]))


def _spellings(expression: Expression, tally: Mapping[str, int]) -> dict[str, str]:
    """The commonest spelling of each level, by its key."""
    rarest_first = sorted(tally, key=lambda label: (tally[label], label))
    return {level_key(expression, label): label for label in rarest_first}


def _in_order(spelling: Mapping[str, str]) -> tuple[str, ...]:
    numbers = {key: as_number(key) for key in spelling if key != "nan"}
    numeric = len(numbers) == len(spelling) and None not in numbers.values()
    keys = sorted(spelling, key=lambda key: (numbers[key] if numeric else 0, key))
    return tuple(spelling[key] for key in keys)


def _name(expression: Expression) -> str:
    return f"The factor {shown(expression.text.strip('`'))}"


def _no_level(expression: Expression, level: str, levels: tuple[str, ...]) -> DataError:
    hint = suggestion(level, levels, "levels")
    return DataError(f"{_name(expression)} has no level {shown(level)}. {hint}")
