"""Digests of nubayes's own source, which keep apart what different code has made."""

import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^ *(?:from|import) (nubayes[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


def _module(file: Path) -> str:
    parts = file.relative_to(_PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


# Editors' hidden files and the notebooks that a wheel carries are not modules.
_FILES = {_module(f): f for f in _PACKAGE.rglob("[!.]*.py") if f.parent != _PACKAGE / "notebooks"}
_TEXTS = {module: file.read_text(encoding="utf-8") for module, file in _FILES.items()}


def dependencies(name: str) -> list[str]:
    """Return a module, or a package's modules, and all of nubayes that they import in turn."""
    found = [module for module in _TEXTS if f"{module}.".startswith(f"{name}.")]
    for module in found:  # The list grows meanwhile.
        for parent, names in _IMPORT.findall(_TEXTS[module]):
            imported = {parent, *(f"{parent}.{child}" for child in re.findall(r"\w+", names))}
            found += imported.intersection(_TEXTS).difference(found)
    return sorted(found)


def digest(name: str) -> str:
    """Return a hash of the source of the `dependencies`, whatever its line endings.

    A process that outlives an edit may run the old text or the new one. Its hash then covers both,
    and so is that of neither.
    """
    texts = []
    for module in dependencies(name):
        file = _FILES[module]
        texts += [module, _TEXTS[module], file.read_text(encoding="utf-8") if file.exists() else ""]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]
