"""Binds executed notebooks into one page that reads offline, with its maths as MathML."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import tostring

import nbformat
from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath.index import dollarmath_plugin
from nbformat import NotebookNode

from nubayes.io.output import finished_result
from nubayes.kit.html import CLAIM_HEADINGS, write_page
from nubayes.kit.runner import strip_colors

INDEX = "index.html"


@dataclass(frozen=True)
class Part:
    """The notebooks whose names start with `prefix`, and the paper that they regenerate, if any."""

    prefix: str
    name: str
    title: str = ""
    authors: str = ""
    arxiv: str = ""
    abstract: str = ""


PARTS = (
    Part("00_", "A first look"),
    Part(
        "stacking_",
        "Deep-stacking",
        "Bayesian Deep-stacking for High-energy Neutrino Searches",
        "Bartos, Ackermann and Kowalski",
        "2502.01452",
        "Sources too faint to be seen alone may be seen together. The paper lets each one's flux "
        "scatter about its expected value and integrates over it, and finds that more sensitive "
        "than a fit with fixed weights.",
    ),
    Part(
        "flavor_",
        "Flavour and energy",
        "Flavor and energy inference for the high-energy IceCube neutrinos",
        "D'Amico",
        "1712.04979",
        "IceCube sees a deposit of energy, as a shower or a track. From those two facts, the paper "
        "infers the energy and the flavour of each neutrino in six years of data.",
    ),
    Part("your_", "Your own data"),
    Part("", "Other notebooks"),
)


@dataclass(frozen=True)
class Chapter:
    """An executed notebook, and the files that it wrote."""

    name: str
    cells: list[NotebookNode]
    files: list[str]

    @property
    def title(self) -> str:
        """The first heading of the top level."""
        texts = (cell.source for cell in self.cells if cell.cell_type == "markdown")
        match = re.search(r"^# (.+)", "\n".join(texts), re.MULTILINE)
        return match[1] if match else self.name

    @property
    def is_altered(self) -> bool:
        """Whether a parameter file changed any of its defaults."""
        return any("injected-parameters" in cell.metadata.get("tags", ()) for cell in self.cells)

    @property
    def claims(self) -> list[dict[str, str]]:
        """What the notebook gave to `Outputs.claims`."""
        outputs = (output for cell in self.cells for output in cell.get("outputs", ()))
        notes = (output.get("metadata", {}).get("nubayes", {}) for output in outputs)
        return [claim for note in notes for claim in note.get("claims", ())]


def write_book(path: Path, folder: Path, order: Sequence[str] = ()) -> None:
    """Write the page of every finished notebook in `folder`. In each part, `order` leads."""
    names = dict.fromkeys([*order, *sorted(file.stem for file in folder.glob("*.ipynb"))])
    results = {name: finished_result(folder, f"{name}.ipynb") for name in names}
    files = {name: result["files"] for name, result in results.items() if result}
    parts: dict[Part, list[Chapter]] = {part: [] for part in PARTS}
    for name in files:
        cells = nbformat.read(folder / f"{name}.ipynb", as_version=4).cells
        part = next(part for part in PARTS if name.startswith(part.prefix))
        parts[part].append(Chapter(name, _joined(cells), files[name]))
    write_page(
        path,
        "book.html",
        title="nubayes: Bayesian inference for neutrino astronomy",
        parts={part: chapters for part, chapters in parts.items() if chapters},
        headings=CLAIM_HEADINGS,
        markdown=_markdown(files),
        strip_colors=strip_colors,
    )


def _joined(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Return the cells, with code that shows nothing joined to the code of its kind below it."""
    joined: list[NotebookNode] = []
    for cell in cells:
        is_silent = joined and joined[-1].get("outputs") == []
        if is_silent and cell.cell_type == "code" and cell.metadata == joined[-1].metadata:
            cell.source = f"{joined.pop().source}\n\n{cell.source}"
        joined.append(cell)
    return joined


def _markdown(chapters: Collection[str]) -> MarkdownIt:
    """Return a renderer whose links to notebooks lead to their chapters, or else nowhere."""

    def link_open(renderer: Any, tokens: Any, position: int, *rest: Any) -> str:
        attributes = tokens[position].attrs
        if notebook := re.fullmatch(r"([^/]+)\.ipynb", attributes["href"]):
            attributes["href"] = f"#{notebook[1]}"
            if notebook[1] not in chapters:
                del attributes["href"]
        return str(renderer.renderToken(tokens, position, *rest))

    markdown = MarkdownIt("js-default").use(dollarmath_plugin, renderer=_math, double_inline=True)
    markdown.add_render_rule("link_open", link_open)
    return markdown


def _math(latex: str, options: dict[str, Any]) -> str:
    """Return a formula as MathML, or as its source if it cannot be converted."""
    display = "block" if options["display_mode"] else "inline"
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", latex)
    # The converter leaves no space between a function and its argument.
    latex = re.sub(r"(\\(?:ln|log|exp|sin|cos)(?:_\{10\})?) +(?=[A-Za-z\\])", r"\1\\,", latex)
    try:
        element = convert_to_element(latex.replace("{aligned}", "{align*}"), display=display)
    except Exception:  # latex2mathml's errors share no base class.
        return f"<code>{escape(latex)}</code>"
    # The converter spells symbols as character references, which serialising escapes again.
    return tostring(element, encoding="unicode").replace("&amp;#x", "&#x")
