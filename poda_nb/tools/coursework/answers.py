"""Lifting one answer out of a submission, with the imports, helpers and constants that it needs.

Nothing else in the notebook runs before the answer's checks, so nothing else can change its marks.
"""

import ast
import dis
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

# Under these magics a cell is still plain Python, whose definitions last.
_HARMLESS_MAGIC = re.compile(r"\A\s*%%(time|capture)\b.*")
_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True, eq=False)
class _Statement:
    """One statement at the top level of a cell."""

    code: CodeType
    reads: set[str]
    sets: set[str]
    alters: set[str]  # as `table[0] = 1` and `table.sort()` alter `table`
    imports: set[str]
    checks: set[str]  # the questions that it asks the grader about


def _names(code: CodeType, *operations: str) -> set[str]:
    found = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return found.union(*(_names(part, *operations) for part in inner))


def _at_top_level(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda):
        for child in ast.iter_child_nodes(node):
            yield from _at_top_level(child)


def _owner(node: ast.expr) -> set[str]:
    """The variable at the start of a chain such as `table[0].sort()`."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Call(ast.Attribute(inner)):
            return _owner(inner)
    return set()


def _statement(tree: ast.stmt) -> _Statement:
    code = compile(ast.Module([tree], []), "<answer>", "exec")
    sets = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    alters, imports, checks = set[str](), set[str](), set[str]()
    for node in _at_top_level(tree):
        match node:
            case ast.alias(name, alias):
                imports.add(alias or name.partition(".")[0])
            case ast.Call(ast.Attribute(ast.Name("grader"), "check"), [ast.Constant(question)]):
                checks.add(str(question))
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                alters |= _owner(node)
            case ast.Expr(ast.Call() as call):
                alters |= _owner(call)
    reads = _names(code, "LOAD_NAME", "LOAD_GLOBAL")
    return _Statement(code, reads, sets | imports, alters, imports, checks)


class Submission:
    def __init__(self, cells: Sequence[str]) -> None:
        self._statements: list[_Statement] = []
        self._unreadable: list[tuple[str, Exception]] = []
        for cell in cells:
            try:
                source = TransformerManager().transform_cell(_HARMLESS_MAGIC.sub("", cell))
                self._statements += [_statement(tree) for tree in ast.parse(source).body]
            except _NOT_PYTHON as error:
                self._unreadable.append((cell, error))

    def namespace(self, question: str, names: Collection[str]) -> dict[str, Any]:
        """A new namespace that holds `names`, as they stand at the question's last check."""
        namespace: dict[str, Any] = {"__name__": "__main__"}
        for statement in self._needed_by(question, names):
            # A notebook goes on after an error too, and the checks say what is then missing.
            with suppress(Exception, SystemExit):
                exec(statement.code, namespace)
        return namespace

    def why_missing(self, name: str) -> str:
        for cell, error in self._unreadable:
            if re.search(rf"^\s*(def\s+{name}\b|{name}\s*=)", cell, re.MULTILINE):
                return f"Python cannot read the cell that defines `{name}`: {error}."
        return f"The notebook does not define `{name}`."

    def _needed_by(self, question: str, names: Collection[str]) -> list[_Statement]:
        every = self._statements
        checked = [place for place, statement in enumerate(every) if question in statement.checks]
        before = every[: checked[-1] + 1] if checked else every
        # A call such as `torch.set_grad_enabled(False)` is no part of any answer.
        libraries = set[str]().union(*(statement.imports for statement in every))
        needed, seen, wanted = set[_Statement](), set[str](), {*names, "*"}
        while wanted:
            seen.add(name := wanted.pop())
            # A helper that only a later cell defines still counts.
            among = before if any(name in statement.sets for statement in before) else every
            for statement in among:
                if name in statement.sets | (statement.alters - libraries):
                    needed.add(statement)
                    wanted |= statement.reads - seen
        return [statement for statement in every if statement in needed]
