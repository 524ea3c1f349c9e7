"""What the scripts of pairs and of OpInfo share."""

import ast
from pathlib import Path

from difffuzz.backends.listing import SourceFile, read_source
from difffuzz.case.model import Case, View

TENSORS = Path(__file__).with_name("worker") / "tensors.py"


def library_of(*paths: Path) -> list[SourceFile]:
    """Read a worker's files, for a script to take functions from. Their imports of difffuzz are left out."""
    statements = [each for path in paths for each in ast.parse(read_source(path).text).body]
    return [SourceFile(ast.unparse(each)) for each in statements if "difffuzz" not in getattr(each, "module", "")]


def earlier_calls(case: Case) -> list[Case]:
    """Return each earlier call of a case, as a case of one row."""
    return [each.take([row]) for each in case.earlier for row in range(each.rows)]


def tensor(values: str, dtype: str, view: View, device: str) -> str:
    """Write a tensor, from the source of its values and of its device, if any. A strided one needs its whole buffer."""
    arguments = [values]
    if dtype == "bfloat16":
        arguments.append("dtype=torch.bfloat16")
    if device:
        arguments.append(f"device={device}")
    made = f"torch.tensor({', '.join(arguments)})"
    return made if view.packed else f"{made}.as_strided({view.shape}, {view.strides}, {view.offset})"
