"""The names of roles in the data, in their type and in the code are the same."""

import ast
import tomllib
from typing import get_args

from reading import ROOT

from tracetool.frame_roles import FrameRole, ListedRole

PACKAGE = ROOT / "tracetool"


def test_the_type_has_the_tables_of_the_file():
    files = (PACKAGE / "diagnose" / "frames").glob("*.toml")
    tables = [name for file in files for name in tomllib.loads(file.read_text(encoding="utf-8"))]
    assert set(get_args(ListedRole)) == set(tables)


def is_roles(node):
    return getattr(node, "attr", getattr(node, "id", None)) == "roles"


def compared_with_roles(node):
    if isinstance(node, ast.Compare) and is_roles(node.comparators[0]):
        return [node.left]
    if isinstance(node, ast.BinOp) and is_roles(node.left):
        return getattr(node.right, "elts", [])
    if isinstance(node, ast.Call) and is_roles(getattr(node.func, "value", None)):
        return [element for argument in node.args for element in getattr(argument, "elts", [])]
    return []


def test_the_code_asks_only_for_roles_that_exist():
    """mypy checks a role that is passed or stored, but not one in `"system" in frame.roles`."""
    asked = {
        role.value
        for path in PACKAGE.rglob("*.py")
        if "roles" in (source := path.read_text(encoding="utf-8"))
        for node in ast.walk(ast.parse(source))
        for role in compared_with_roles(node)
        if isinstance(role, ast.Constant)
    }
    assert "system" in asked
    assert asked <= set(get_args(FrameRole))
