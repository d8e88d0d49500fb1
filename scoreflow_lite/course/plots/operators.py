"""An operator at work: how it talks to the executor, and two runs side by side."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from ...scoring import Scored
from .style import GREEN, GREY, RED, operator_colour, plain
from .workflows import FONT_SIZE, arrow, box, canvas, fitted, stacked

COLUMN = 3.75


def plot_operator_call() -> Figure:
    """One call of `programmer`, from top to bottom: who hands what to whom."""
    parts = {"workflow": 0.9, "programmer": 3.3, "executor": 5.7, "sandbox": 7.9}
    messages = [
        ("workflow", "programmer", "programmer()"),
        ("programmer", "executor", "yield a prompt"),
        ("executor", "programmer", "a reply that holds code"),
        ("programmer", "sandbox", "yield Program(code)"),
        ("sandbox", "programmer", "its output, or an error"),
        ("programmer", "workflow", "return text"),
    ]
    fig, ax = canvas(8.8, 3.3)
    for name, x in parts.items():
        ax.plot([x, x], [0.5, 3.2], color=GREY, linewidth=0.6, linestyle=":")
        box(ax, x - 0.7, 0.1, 1.4, 0.4, name, operator_colour(name) if name == "programmer" else None)
    for row, (sender, receiver, text) in enumerate(messages):
        y = 0.9 + 0.42 * row
        arrow(ax, [(parts[sender], y), (parts[receiver], y)])
        ax.text(min(parts[sender], parts[receiver]) + 1.2, y - 0.05, text, size=FONT_SIZE, ha="center", va="bottom")
    arrow(ax, [(3.3, 2.66), (3.0, 2.66), (3.0, 1.24), (3.3, 1.24)])
    ax.text(2.9, 1.95, "after an error, again:\nthree tries in all", size=FONT_SIZE, ha="right", va="center")
    return fig


def plot_runs(runs: Mapping[str, Scored]) -> Figure:
    """The first repeat of each run in a column, under its title: the task, what was returned, and the grade."""
    columns = [[fitted(text, COLUMN, 12) for text in texts_of(run)] for run in runs.values()]
    tops, heights = stacked([max(row, key=lambda text: text.count("\n")) for row in zip(*columns)], least=0.36)
    tops = [top + 0.3 - 0.22 * row for row, top in enumerate(tops)]  # no arrows run between the rows
    fig, ax = canvas(1.15 + (COLUMN + 0.1) * len(runs), tops[-1] + heights[-1] + 0.1)
    for name, top, height in zip(["task", "operators\ncalled", "returned", "known answer", "grade"], tops, heights):
        ax.text(1.0, top + height / 2, name, size=FONT_SIZE, ha="right", va="center")
    for place, ((title, run), texts) in enumerate(zip(runs.items(), columns)):
        x = 1.1 + (COLUMN + 0.1) * place
        ax.text(x + COLUMN / 2, 0.2, plain(title), size=10, weight="bold", ha="center", va="center")
        colours = [None, None, None, None, GREEN if run.grades[0] == 1 else RED]
        for text, colour, top, height in zip(texts, colours, tops, heights):
            box(ax, x, top, COLUMN, height, text, colour, centred=False)
    return fig


def texts_of(run: Scored) -> list[str]:
    trace, grade = run.traces[0], run.grades[0]
    path = " → ".join(step.operator for step in trace.steps if step.line)
    returned = next((step.arguments["output"] for step in trace.steps if not step.line), f"(failed: {trace.error})")
    word = "right" if grade == 1 else "partly right" if grade else "wrong"
    return [run.task.problem, path, returned, run.task.answer, f"{grade:.2g}: {word}"]
