"""A table as LaTeX that needs only booktabs, and a document that holds them all."""

import re
from collections.abc import Iterator, Sequence

from rcl.base.wording import printable_lines
from rcl.reporting.tables.table import Column, Entry, Table

ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*`"},  # \\ would take [ and * for its arguments
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
        **{"'": r"\textquotesingle{}", '"': r"\texttt{\char34}"},
        **{"±": r"$\pm$", "†": r"\dag{}", "‡": r"\ddag{}", "§": r"\S{}", "¶": r"\P{}"},
    }
)
ALIGNMENTS = {"word": "l", "number": "r", "prose": "p{11cm}", "code": "p{10cm}"}
LINES_PER_PAGE = 40  # a float cannot break, so a longer table continues in another
LINE_CHARACTERS = 60
PREAMBLE = r"""\documentclass{article}
\ifdefined\pdftexversion\usepackage[T1]{fontenc}\fi
\usepackage[margin=15mm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""


def escaped(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable_lines(" ".join(text.split())).translate(ESCAPES))


def cell(entry: Entry, column: Column) -> str:
    text = escaped(entry.text)
    if column.kind == "number":
        text = re.sub(r"(?<!\w)-(?=\d)", "$-$", text)
    if column.kind == "code":
        text = rf"\ttfamily {text}"
    if column.kind in ("code", "prose"):
        text = rf"{{\raggedright {text}\par}}\vspace{{-\baselineskip}}\strut"
    marks = rf"\textsuperscript{{{escaped(entry.marks)}}}" if entry.marks else ""
    return (rf"\textbf{{{text}}}" if entry.best else text) + marks


def heading(table: Table) -> list[str]:
    spans, rules, start = [], "", 1
    for group, width in table.groups:
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{escaped(group)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(group)
        start += width
    titles = " & ".join(escaped(column.title) for column in table.columns)
    return [*[rf"{' & '.join(spans)} \\", rules] * bool(spans), rf"{titles} \\"]


def pages(table: Table) -> Iterator[list[str]]:
    lines: list[str] = []
    height = 0
    for block in table.blocks:
        for place, line in enumerate(block):
            if height >= LINES_PER_PAGE:
                yield lines
                lines, height = [], 0
            lines += [r"\midrule"] * (place == 0 or not lines)
            lines.append(" & ".join(map(cell, line, table.columns)) + r" \\")
            height += 1 + max(len(entry.text) for entry in line) // LINE_CHARACTERS
    yield lines


def as_latex(table: Table) -> str:
    caption = rf"\caption{{{escaped(table.caption)}}}\label{{tab:{table.name}}}\smallskip"
    floats: list[list[str]] = []
    for lines in pages(table):
        floats.append(
            [
                r"\begin{table}[htp]\centering\small",
                rf"{escaped(table.title)}, continued\par\smallskip" if floats else caption,
                r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join(ALIGNMENTS[c.kind] for c in table.columns)}}}",
                *(r"\toprule", *heading(table), *lines, r"\bottomrule", r"\end{tabular}}"),
            ]
        )
    if table.notes:
        notes = "\\par\n".join(map(escaped, table.notes))
        floats[-1].append(rf"\par\smallskip\raggedright\footnotesize {notes}")
    return "".join("\n".join([*lines, r"\end{table}", ""]) for lines in floats)


def as_document(tables: Sequence[Table]) -> str:
    return PREAMBLE + "".join(f"{as_latex(t)}\\clearpage\n" for t in tables) + "\\end{document}\n"
