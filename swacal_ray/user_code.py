"""Finds a user's modules, and hashes them with all of the user's own that they import."""

import ast
import hashlib
import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def source_file(module: str) -> Path | None:
    """Where a user's module lies. The working folder joins the import path if it is needed, as under `python`."""
    with suppress(ImportError, ValueError):  # importing it explains a module that is not there
        if not importlib.util.find_spec(module.partition(".")[0]) and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        found = importlib.util.find_spec(module)
        return Path(found.origin) if found and found.origin and found.has_location else None
    return None


def code_digests(*references: str) -> dict[str, str]:
    """Hashes for each reference that is a user's, so that an edit to its module or to one it imports changes a key."""
    digests = {}
    for reference in references:
        module = reference.partition(":")[0]
        if ":" in reference and not module.startswith("swacal_ray.") and (file := source_file(module)):
            with suppress(ImportError):  # which building it will explain
                importlib.import_module(module)  # as it may extend the import path
            digests[reference] = digest(file.read_bytes())
            if others := [one for name, one in sorted(own_modules(module).items()) if name != module]:
                digests[f"{reference} imports"] = digest(b"\0".join(one.read_bytes() for one in others))
    return digests


def own_modules(module: str) -> dict[str, Path]:
    """It and what its `import` lines lead to, without libraries that are installed. None of it is run."""
    package, found, left = module.partition(".")[0], dict[str, Path](), [module]
    while left:
        for name, file in _files(left.pop()):
            top = name.partition(".")[0]
            is_own = top == package or (top != "swacal_ray" and not any(map(file.is_relative_to, _INSTALLED)))
            if is_own and name not in found:
                found[name] = file
                left += _imports(file.read_bytes(), name if file.stem == "__init__" else name.rpartition(".")[0])
    return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _files(module: str) -> Iterator[tuple[str, Path]]:
    """Those that importing it runs: its packages' and its own."""
    top, *below = module.split(".")
    with suppress(ImportError, ValueError):
        if found := importlib.util.find_spec(top):
            yield from [(top, Path(found.origin))] if found.origin and found.has_location else []
            for folder in found.submodule_search_locations or ():
                for depth in range(1, len(below) + 1):
                    path, name = Path(folder, *below[:depth]), ".".join([top, *below[:depth]])
                    yield from ((name, f) for f in (path / "__init__.py", path.with_suffix(".py")) if f.is_file())


@cache
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    with suppress(SyntaxError, ValueError, ImportError):  # compiled code, or a fault that importing it will explain
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{base}.{alias.name}" for alias in node.names]
    return names
