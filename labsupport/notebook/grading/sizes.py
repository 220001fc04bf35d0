"""How large a scenario must be to pass a limit that a fix has brought in.

The numbers only choose sizes. The verdict comes from what the bot then does.
"""

import ast
from collections.abc import Iterator, Set
from contextlib import suppress

# The largest limits that a scenario can outgrow in some seconds. No usual context holds more
# messages or more tokens.
MOST_TURNS, MOST_CUSTOMERS, MOST_MESSAGES, MOST_TOKENS = 300, 1100, 20_000, 1_000_000
_NO_SIZES = ("timeout", "ttl", "ex", "port")
_UNSTATED = {"lru_cache": 128, "SummarizationMiddleware": 4000}  # limits that are a default


def new_numbers(source: str, solution: str) -> set[int]:
    return set(_numbers(ast.parse(source))) - set(_numbers(ast.parse(solution)))


def past(limits: Set[int], least: int, most: int) -> int:
    """The largest limit within reach, which a size must pass."""
    return max([least, *(limit for limit in limits if limit <= most)])


def _numbers(node: ast.AST) -> Iterator[int]:
    if isinstance(node, ast.keyword) and node.arg in _NO_SIZES:
        return
    with suppress(ValueError, OverflowError):
        if (
            (value := _value(node)) in (3600, 86_400)
            or isinstance(node, ast.BinOp)
            and not value % 3600
        ):
            return  # hours or days, in seconds
        yield value
    if (name := getattr(node, "id", None) or getattr(node, "attr", None)) in _UNSTATED:
        yield _UNSTATED[name]
    for child in ast.iter_child_nodes(node):
        yield from _numbers(child)


def _value(node: ast.AST) -> int:
    match node:
        case ast.Constant(int() | float() | str() as value):
            return int(value)
        case ast.BinOp(left, ast.Mult(), right):
            return _value(left) * _value(right)
        case ast.BinOp(left, ast.Pow(), right):
            return int(float(_value(left)) ** _value(right))
    raise ValueError
