"""Read the config's formulas, check them, and turn them into the steps of `models/formulas.py`."""

import fnmatch
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, reduce
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS, MINUTE_MS
from furnacewatch.models import formulas as ops

MAX_LENGTH, MAX_DEPTH, MAX_STEPS, MAX_SPANS = 2000, 100, 20_000, 100
SHORTEST_SPAN_MS, LONGEST_SPAN_MS = 1000, 30 * DAY_MS
_GRAMMAR = r"""
?either: both | either "or" both -> or
?both: denial | both "and" denial -> and
?denial: comparison | "not" denial -> not
?comparison: sum | sum COMPARE sum -> infix
?sum: product | sum (PLUS | MINUS) product -> infix
?product: signed | product TIMES signed -> infix
?signed: power | MINUS signed -> negative
?power: atom | atom POWER signed -> infix
?atom: NUMBER -> number | SPAN -> span | (NAME | QUOTED) -> name | "(" either ")"
     | NAME "(" either ("," either)* ")" -> call
COMPARE: "<=" | ">=" | "==" | "!=" | "<" | ">"
PLUS: "+"
MINUS: "-"
TIMES: "*" | "/"
POWER.2: "^" | "**"
SPAN.2: /[0-9]+(\.[0-9]+)?[smhd]\b/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /[^\W\d][\w.]*/
QUOTED: /`[^`]+`|"[^"]+"|'[^']+'/
%ignore /\s+/
"""
_SPAN_UNITS = {"s": 1000, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS}
_ARITHMETIC = {"+": ops.ADD, "-": ops.SUBTRACT, "*": ops.MULTIPLY, "/": ops.DIVIDE}
_ARITHMETIC |= {"^": ops.POWER, "**": ops.POWER}
_OF_ONE = {"abs": ops.ABS, "ln": ops.LOG, "exp": ops.EXP}
_OVER_SPAN = {"mean": ops.MEAN_OVER, "change": ops.CHANGE_OVER, "slope": ops.SLOPE_OVER}
_OF_GROUP = ("mean", "min", "max", "spread", "sum")
_GROUPS = ("level", "like")
FUNCTIONS = {*_OF_ONE, *_OVER_SPAN, *_OF_GROUP, *_GROUPS, "sqrt", "if", "missing"}
Node = Tree[Token]


class Operation(NamedTuple):
    op: int
    a: int = 0
    b: int = 0
    c: int = 0
    slot: int = 0
    number: float = 0.0


class Value(NamedTuple):
    step: int
    is_condition: bool = False


class FormulaError(ValueError):
    def __init__(self, problem: str, node: Node | None = None) -> None:
        token = next(node.scan_values(lambda _: True), None) if node else None
        super().__init__(problem + _at(token.start_pos if token else None))


@dataclass(slots=True)
class Program:
    steps: list[Operation]
    spans: dict[str, int]  # the length of each, under a digest of what it is taken of
    reads: dict[str, list[str]]  # the channels that each formula names, by its place


def compile_formulas(
    columns: Sequence[str],
    levels: Mapping[str, float | None],
    derived: Mapping[str, str],
    conditions: Mapping[str, str],
) -> Program:
    """`levels` has each measured channel. `conditions` are by their place in the config."""
    compiler, trees = _Compiler(columns, levels), {}
    for name, formula in derived.items():
        with _in(_place(name)):
            trees[name] = _parse(formula)
    needs = {name: [it for it in _names(tree) if it in trees] for name, tree in trees.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ValueError(f"{_place(cycle[0])}: it needs itself: {' -> '.join(cycle)}") from None
    for name in order:
        with _in(_place(name)):
            compiler.write(name, trees[name])
    for slot, (place, formula) in enumerate(conditions.items()):
        with _in(place):
            compiler.test(place, slot, _parse(formula))
    return compiler.program


def quoted(name: str) -> str:
    """A channel's name as a formula must write it."""
    plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in ("and", "or", "not")
    return name if plain else f"`{name}`"


def _place(name: str) -> str:
    return f"derived.{name}.formula"


def _at(position: int | None) -> str:
    return "" if position is None else f", at character {position + 1}"


@contextmanager
def _in(place: str) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise ValueError(f"{place}: {error}") from None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr", lexer="basic")


def _parse(formula: str) -> Node:
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"longer than {MAX_LENGTH:,} characters")
    try:
        tree = _parser().parse(formula)
    except UnexpectedCharacters as error:
        raise FormulaError(f"unexpected {error.char!r}{_at(error.pos_in_stream)}") from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            raise FormulaError("the formula ends too soon") from None
        advice = ": a name with spaces goes in `backticks`" * (error.token.type == "NAME")
        found = f"unexpected {error.token.value!r}{_at(error.token.start_pos)}"
        raise FormulaError(found + advice) from None
    layer = [tree]
    for _ in range(MAX_DEPTH):
        layer = [child for node in layer for child in _operands(node)]
    if layer:
        raise FormulaError(f"more than {MAX_DEPTH} operations deep")
    return tree


def _operands(node: Node) -> list[Node]:
    return [it for it in node.children if isinstance(it, Tree)]


def _word(node: Node) -> str:
    """A node's name, number or operator."""
    token = next(it for it in node.children if isinstance(it, Token))
    return str(token[1:-1] if token.type == "QUOTED" else token)


def _names(tree: Node) -> list[str]:
    return [_word(node) for node in tree.find_data("name")]


class _Compiler:
    def __init__(self, columns: Sequence[str], levels: Mapping[str, float | None]) -> None:
        self.program = Program([], {}, {})
        self._columns, self._levels = {name: at for at, name in enumerate(columns)}, levels
        self._derived: dict[str, Value] = {}
        self._digests: list[str] = []  # of what each step computes, whatever its number
        self._known: dict[str, int] = {}
        self._reads: list[str] = []

    def write(self, name: str, tree: Node) -> None:
        value = self._formula(_place(name), tree)
        step = self._step(ops.WRITE, value.step, slot=self._columns[name], about=name)
        self._derived[name] = Value(step, value.is_condition)

    def test(self, place: str, slot: int, tree: Node) -> None:
        value = self._formula(place, tree)
        if not value.is_condition:
            raise FormulaError("it must be a condition, such as `flow < 100`")
        self._step(ops.TEST, value.step, slot=slot, about=place)

    def _formula(self, place: str, tree: Node) -> Value:
        self._reads = []
        value = self._value(tree)
        self.program.reads[place] = list(dict.fromkeys(self._reads))
        return value

    def _step(
        self, op: int, *operands: int, slot: int = 0, number: float = 0.0, about: str = ""
    ) -> int:
        """What two formulas share is computed once."""
        what = repr((op, [self._digests[it] for it in operands], number, about))
        digest, program = hashlib.blake2b(what.encode(), digest_size=12).hexdigest(), self.program
        if digest not in self._known:
            if op in _OVER_SPAN.values():
                slot, program.spans[digest] = len(program.spans), int(number)
            if len(program.spans) > MAX_SPANS:
                raise FormulaError(f"a monitor's formulas may hold {MAX_SPANS} spans of time")
            if len(program.steps) >= MAX_STEPS:
                raise FormulaError(f"a monitor's formulas may hold {MAX_STEPS:,} operations")
            a, b, c = (*operands, *operands[:1] * 2, 0, 0, 0)[:3]
            self._known[digest] = len(program.steps)
            self._digests.append(digest)
            program.steps.append(Operation(op, a, b, c, slot, number))
        return self._known[digest]

    def _number(self, number: float) -> int:
        return self._step(ops.NUMBER, number=number)

    def _not(self, step: int) -> Value:
        return Value(self._step(ops.SUBTRACT, self._number(1.0), step), True)

    def _condition(self, node: Node) -> int:
        value = self._value(node)
        if not value.is_condition:
            raise FormulaError("a condition is needed, such as `flow < 100`", node)
        return value.step

    def _value(self, node: Node) -> Value:
        operands = _operands(node)
        match node.data:
            case "number":
                if float(_word(node)) > ops.LARGEST:
                    raise FormulaError(f"a number may be at most {ops.LARGEST:g}", node)
                return Value(self._number(float(_word(node))))
            case "name":
                return self._channel(_word(node), node)
            case "span":
                raise FormulaError("only mean, change and slope take a span: mean(x, 2h)", node)
            case "negative":
                negated = self._value(operands[0]).step
                return Value(self._step(ops.SUBTRACT, self._number(0.0), negated))
            case "not":
                return self._not(self._condition(operands[0]))
            case "and" | "or":
                op = ops.AND if node.data == "and" else ops.OR
                return Value(self._step(op, *map(self._condition, operands)), True)
            case "infix":
                return self._infix(_word(node), *(self._value(it).step for it in operands))
        return self._call(_word(node), operands, node)

    def _channel(self, name: str, node: Node) -> Value:
        if name not in self._columns:
            near = get_close_matches(name, self._columns, 1)
            advice = f"did you mean {quoted(near[0])}?" if near else "list it under `channels`"
            raise FormulaError(f"{FormulaError(f'there is no channel {name!r}', node)}: {advice}")
        self._reads.append(name)
        if name in self._derived:
            return self._derived[name]
        return Value(self._step(ops.READ, slot=self._columns[name], about=name))

    def _infix(self, operator: str, left: int, right: int) -> Value:
        if operator in _ARITHMETIC:
            return Value(self._step(_ARITHMETIC[operator], left, right))
        if operator in ("==", "!="):
            equal = self._step(ops.EQUAL, left, right)
            return Value(equal, True) if operator == "==" else self._not(equal)
        pair = (left, right) if operator[0] == "<" else (right, left)
        return Value(self._step(ops.AT_MOST if "=" in operator else ops.LESS, *pair), True)

    def _call(self, function: str, given: list[Node], node: Node) -> Value:
        if function not in FUNCTIONS:
            raise FormulaError(f"there is no function {function!r}", node)
        if function in _GROUPS:
            raise FormulaError(f"a group goes inside one of {', '.join(_OF_GROUP)}", node)
        if function in _OVER_SPAN and (function != "mean" or given[-1].data == "span"):
            return self._over_span(function, given, node)
        if function in _OF_GROUP:
            return Value(self._of_group(function, given))
        if function == "if":
            if len(given) != 3:
                raise FormulaError("if takes a condition and two values", node)
            test, one, other = self._condition(given[0]), *map(self._value, given[1:])
            step = self._step(ops.IF, test, one.step, other.step)
            return Value(step, one.is_condition and other.is_condition)
        if len(given) != 1:
            raise FormulaError(f"{function} takes one value", node)
        step = self._value(given[0]).step
        if function == "missing":
            return self._not(self._step(ops.PRESENT, step))
        if function == "sqrt":
            return Value(self._step(ops.POWER, step, self._number(0.5)))
        return Value(self._step(_OF_ONE[function], step))

    def _over_span(self, function: str, given: list[Node], node: Node) -> Value:
        if len(given) != 2 or given[1].data != "span":
            raise FormulaError(f"write a value and a span, as in {function}(x, 2h)", node)
        written = _word(given[1])
        length = float(written[:-1]) * _SPAN_UNITS[written[-1]]
        if not SHORTEST_SPAN_MS <= length <= LONGEST_SPAN_MS:
            raise FormulaError("a span must be from 1s to 30d", given[1])
        of = self._value(given[0]).step
        return Value(self._step(_OVER_SPAN[function], of, number=float(round(length))))

    def _of_group(self, function: str, given: list[Node]) -> int:
        """A group does without its missing members. Values that are written out must be there."""
        grouped = [it.data == "call" and _word(it) in _GROUPS for it in given]
        if any(grouped) and not all(grouped):
            raise FormulaError("give either groups or single values, not both", given[0])
        if all(grouped):
            names = dict.fromkeys(name for it in given for name in self._members(it))
            steps = [self._channel(name, given[0]).step for name in names]
            least, greatest = ops.LEAST_PRESENT, ops.GREATEST_PRESENT
        else:
            steps = [self._value(it).step for it in given]
            least, greatest = ops.LEAST, ops.GREATEST

        def fold(op: int, over: list[int] = steps) -> int:
            return reduce(lambda a, b: self._step(op, a, b), over)

        if function in ("min", "max"):
            return fold(least if function == "min" else greatest)
        if function == "spread":
            return self._step(ops.SUBTRACT, fold(greatest), fold(least))
        if function == "sum":  # a sum without one of its terms would be wrong, not rough
            return fold(ops.ADD)
        if not all(grouped):
            return self._step(ops.DIVIDE, fold(ops.ADD), self._number(float(len(steps))))
        present = [self._step(ops.PRESENT, it) for it in steps]
        return self._step(ops.DIVIDE, fold(ops.ADD_PRESENT), fold(ops.ADD, present))

    def _members(self, group: Node) -> list[str]:
        given = _operands(group)
        if _word(group) == "like":
            if [it.data for it in given] != ["name"]:
                raise FormulaError("write a pattern in quotes, as in like('TOP_T*')", group)
            pattern = _word(given[0]).replace("[", "[[]")
            members = [name for name in self._levels if fnmatch.fnmatchcase(name, pattern)]
        else:
            sign, given = (-1, _operands(given[0])) if given[0].data == "negative" else (1, given)
            if [it.data for it in given] != ["number"]:
                raise FormulaError("write a level's number, as in level(6)", group)
            level = sign * float(_word(given[0]))
            members = [name for name, it in self._levels.items() if it == level]
        if not members:
            raise FormulaError("no channel is in this group", group)
        return members
