"""Each setting's description: the string under it in the source.

Pydantic can gather these too, but it does so on import, which every command would wait for.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from pydantic import BaseModel


def descriptions(section: type[BaseModel]) -> dict[str, str]:
    """By the name that a config uses. A class's own replace those that it inherits."""
    found: dict[str, str] = {}
    for base in reversed(section.__mro__):
        if base.__module__.startswith("furnacewatch."):
            found |= _in_module(base.__module__).get(base.__name__, {})
    fields = section.model_fields.items()
    return {field.alias or name: found[name] for name, field in fields if name in found}


@cache
def _in_module(name: str) -> dict[str, dict[str, str]]:
    tree = ast.parse(inspect.getsource(sys.modules[name]))
    return {it.name: _in_class(it) for it in tree.body if isinstance(it, ast.ClassDef)}


def _in_class(definition: ast.ClassDef) -> dict[str, str]:
    found = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(words))):
                found[name] = inspect.cleandoc(words)
    return found
