"""How large a scenario must be to pass a limit that a fix has brought in.

The numbers only choose sizes. The verdict comes from what the bot then does. Where a number is too
large to pass, it comes from what a copy of the bot does with a small one.
"""

import ast
from collections.abc import Iterator, Set
from contextlib import suppress

# The largest limits that a scenario can outgrow in some seconds. No usual context holds more
# messages or more tokens.
MOST_TURNS, MOST_CUSTOMERS, MOST_MESSAGES, MOST_TOKENS = 300, 1100, 20_000, 1_000_000
SCALED = 100  # stands for a limit that is out of reach
_NO_SIZES = ("timeout", "ttl", "ex", "px", "port", "expire", "pexpire", "sleep")
_UNSTATED = {"lru_cache": 128, "SummarizationMiddleware": 4000}  # limits that are a default


def new_numbers(source: str, solution: str) -> set[int]:
    return set(_numbers(ast.parse(source))) - set(_numbers(ast.parse(solution)))


def past(limits: Set[int], least: int, most: int) -> int:
    """The largest limit within reach, which a size must pass."""
    return max([least, *(limit for limit in limits if limit <= most)])


def scaled_down(source: str, limits: Set[int], reach: int) -> tuple[str, list[int]]:
    """The source with SCALED for each limit beyond `reach`, and the limits that it replaced."""
    replaced = set()

    class Scale(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if _is_no_size(node) or _converts_a_unit(node):
                return node
            with suppress(ValueError, OverflowError):
                if abs(value := _value(node)) > reach and abs(value) in limits:
                    replaced.add(abs(value))
                    small = SCALED if value > 0 else -SCALED
                    is_text = isinstance(getattr(node, "value", None), str)
                    return ast.Constant(str(small) if is_text else small)
            return self.generic_visit(node)

    return ast.unparse(Scale().visit(ast.parse(source))), sorted(replaced)


def _numbers(node: ast.AST) -> Iterator[int]:
    if _is_no_size(node):
        return
    with suppress(ValueError, OverflowError):
        yield abs(_value(node))
    if (name := _name(node)) in _UNSTATED:
        yield _UNSTATED[name]
    for child in ast.iter_child_nodes(node):
        yield from _numbers(child)


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", None) or ""


def _is_no_size(node: ast.AST) -> bool:
    with suppress(ValueError, OverflowError):
        is_whole_hours = not _value(node) % 3600
        factors = (getattr(part, "value", None) for part in ast.walk(node))
        return is_whole_hours and any(factor in (60, 3600, 86_400) for factor in factors)
    if isinstance(node, ast.Call):
        return _name(node.func) in _NO_SIZES
    return isinstance(node, ast.keyword) and node.arg in _NO_SIZES


def _converts_a_unit(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(ast.Call(), ast.Mult() | ast.Div() | ast.FloorDiv()):
            return True
    return False


def _value(node: ast.AST) -> int:
    match node:
        case ast.Constant(int() | float() | str() as value):
            return int(value)
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, ast.Mult(), right):
            return _value(left) * _value(right)
        case ast.BinOp(left, ast.Pow(), right):
            return int(float(_value(left)) ** _value(right))
    raise ValueError
