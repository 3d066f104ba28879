import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nubayes.kit import figures, html

AWKWARD = r"_<b>50% & $\oops^$ {x}"


def draw():
    figure = Figure()
    axes = figure.subplots()
    axes.plot([1, 2], label=figures.plain(AWKWARD))
    assert len(axes.legend().get_texts()) == 1
    return figure


def test_figures_repeat_to_the_byte_and_show_any_label(tmp_path):
    with mpl.rc_context():
        figures.use_style()
        for name in "ab":
            figures.save_figure(draw(), name, pd.DataFrame({"y": [1.5e-18]}), folder=tmp_path)
    for suffix in ("png", "pdf"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert (tmp_path / "a.csv").read_text() == "y\n1.5e-18\n"


def test_latex_tables_keep_text_as_text(tmp_path):
    frame = pd.DataFrame({"the_name": [AWKWARD, "[1]"], "flux": [-1.234e-18, np.nan]})
    figures.save_table(frame, "t", headers={"flux": r"$\Phi$"}, folder=tmp_path)
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert lines[2] == r"the\_name & $\Phi$ \\"
    assert lines[4] == (
        r"\_\textless{}b\textgreater{}50\% \& \$\textbackslash{}oops\textasciicircum{}\$ \{x\}"
        r" & $-1.23 \times 10^{-18}$ \\"
    )
    assert lines[5] == r"{[}1{]} &  \\"


def test_pages_keep_text_as_text(tmp_path):
    blocks = [kind(AWKWARD) for kind in (html.Heading, html.Text, html.Notice)]
    blocks += [
        html.Table(pd.DataFrame({AWKWARD: [AWKWARD]}), AWKWARD),
        html.Figure("f", draw(), pd.DataFrame({"y": [1]}), AWKWARD),
    ]
    html.write_report(tmp_path / "r.html", AWKWARD, blocks)
    page = (tmp_path / "r.html").read_text()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;50% &amp;") == 10


def test_a_long_table_is_shown_whole_with_its_numbers_aligned(tmp_path):
    frame = pd.DataFrame({"name": "long " * 40, "n": range(1000, 1100), "flux": 1.234e-18})
    html.write_report(tmp_path / "r.html", "Title", [html.Table(frame)])
    page = (tmp_path / "r.html").read_text()
    assert page.count("long") == 40 * 100
    assert page.count('<td style="text-align: right">1.23e-18</td>') == 100
    assert ">1099</td>" in page
