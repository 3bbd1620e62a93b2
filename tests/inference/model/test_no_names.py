"""Outside `model/distributions`, code asks for a distribution's traits and never for its name."""

import ast
import re
from pathlib import Path

import pytest

import bayesd.inference
from bayesd.inference.model.distributions import FAMILIES
from bayesd.inference.model.laws import Censored, Mixture, Truncated

ROOT = Path(bayesd.inference.__file__).parent
NAMES = {*FAMILIES, Mixture.name, Censored.name, Truncated.name}
# How a law or a family is referred to, for a test that spells out none of their names.
LAW = re.compile(r"(?:^|[._])(?:law|prior|family|distribution|component|generalised\(\))$")
LOOKUPS = {"get", "pop", "index", "count", "startswith", "endswith", "match", "fullmatch", "search"}


def operands_of(node):
    """The expressions that a comparison, a match or a look-up sets against each other."""
    match node:
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.Match():
            return [node.subject, *(case.pattern for case in node.cases)]
        case ast.Subscript(ctx=ast.Load()):
            return [node.value, node.slice]
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in LOOKUPS:
            return [owner, *node.args]
    return []


def assignments(tree):
    """Each name's values, anywhere in the module."""
    found = {}
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target) | ast.NamedExpr(target):
                pairs = [(target, node.value)]
                if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                    pairs = zip(target.elts, node.value.elts, strict=False)
                for name, value in pairs:
                    if isinstance(name, ast.Name) and value:
                        found.setdefault(name.id, []).append(value)
    return found


def uses_of_names(source):
    """The lines that test the `.name` of a law, or any `.name` against that of a distribution."""
    tree = ast.parse(source)
    assigned = assignments(tree)

    def meanings(node):
        """It, the items of a tuple, and what has been assigned to any of those."""
        own = getattr(node, "elts", [node])
        return [*own, *(v for n in own if isinstance(n, ast.Name) for v in assigned.get(n.id, []))]

    for node in ast.walk(tree):
        operands = [each for operand in operands_of(node) for each in meanings(operand)]
        owners = [n.value for n in operands if isinstance(n, ast.Attribute) and n.attr == "name"]
        texts = {n.value for o in operands for n in ast.walk(o) if isinstance(n, ast.Constant)}
        if owners and (texts & NAMES or any(LAW.search(ast.unparse(each)) for each in owners)):
            yield node.lineno


def test_no_module_recognises_a_distribution_by_its_name():
    modules = set(ROOT.rglob("*.py")) - set((ROOT / "model" / "distributions").rglob("*.py"))
    assert ROOT / "model" / "laws" / "law.py" in modules
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for path in sorted(modules)
        for line in uses_of_names(path.read_text(encoding="utf-8"))
    ]
    assert not found


@pytest.mark.parametrize(
    "source",
    [
        'each.name == "Normal"',
        '"Gumbel" != variable.prior.name',
        'each.name in ("Cauchy", "StudentT")',
        'HEAVY = {"Cauchy"}\neach.name in HEAVY',
        "law.name in IMPORTED",
        "TABLE[observation.law.name]",
        "TABLE[prior.name, other]",
        "TABLE.get(law.family.name)",
        'prior.name.startswith("Half")',
        'kind, _ = law.name, 1\nkind == "Gumbel"',
        'match each.name:\n    case "Beta" | "Gamma": pass',
    ],
)
def test_each_way_of_asking_is_found(source):
    assert list(uses_of_names(source))


@pytest.mark.parametrize(
    "source",
    [
        'f"{law.name} cannot be censored."',
        "draws[variable.name]",
        'argument.name == "n"',
        "getattr(pm, family.name)",
    ],
)
def test_other_uses_of_a_name_are_allowed(source):
    assert not list(uses_of_names(source))
