"""The map of the method, with which every lesson opens."""

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from ...errors import ScoreFlowError
from .style import GREY
from .workflows import arrow, canvas

WIDTH, HEIGHT = 1.75, 0.85
HERE = "#22303C"  # no operator has this colour
# Each part: its title, what it is, its lessons, and its top left corner in inches.
PARTS = [
    ("Task", "a problem to solve", (12,), (0.1, 0.1)),
    ("Generator", "the model that we train", (3,), (2.4, 0.1)),
    ("Workflows", "k short programs", (1,), (4.7, 0.1)),
    ("Executor", "runs their steps", (2,), (7.0, 0.1)),
    ("Scores", "how often each is right", (4,), (7.0, 1.65)),
    ("Pairs", "one better, one worse", (5,), (4.7, 1.65)),
    ("Loss", "prefer the better one", (6,), (2.4, 1.65)),
    ("Update", "change the weights", (7,), (0.1, 1.65)),
    ("Rivals", "other ways to choose", (9, 10), (2.4, 2.95)),
    ("Evidence", "does each part help?", (11,), (4.7, 2.95)),
    ("Your project", "your tasks and grader", (12,), (7.0, 2.95)),
]
LOOP = ("Task", "Generator", "Workflows", "Executor", "Scores", "Pairs", "Loss", "Update")
# Each arrow: its points, its label, and where the label stands.
ARROWS = [
    ([(1.85, 0.52), (2.4, 0.52)], "read by", (2.12, 0.4)),
    ([(4.15, 0.52), (4.7, 0.52)], "writes", (4.42, 0.4)),
    ([(6.45, 0.52), (7.0, 0.52)], "run on", (6.72, 0.4)),
    ([(7.87, 0.95), (7.87, 1.65)], "answers", (8.2, 1.3)),
    ([(7.0, 2.07), (6.45, 2.07)], "", (0, 0)),
    ([(4.7, 2.07), (4.15, 2.07)], "", (0, 0)),
    ([(2.4, 2.07), (1.85, 2.07)], "", (0, 0)),
    ([(0.97, 1.65), (0.97, 1.33), (3.27, 1.33), (3.27, 0.95)], "a better generator", (2.12, 1.21)),
]


def plot_map(lesson: int) -> Figure:
    """The method as a loop, with this lesson's part dark. Lesson 0 marks nothing, and lesson 8 the whole loop."""
    if lesson not in range(13):
        raise ScoreFlowError(f"The lessons are numbered 0 to 12, and there is no lesson {lesson!r}.")
    fig, ax = canvas(8.85, 3.9)
    for title, text, lessons, (x, y) in PARTS:
        here = lesson in lessons or (lesson == 8 and title in LOOP)
        fill, ink = (HERE, "white") if here else ("white", "black")
        ax.add_patch(FancyBboxPatch((x, y), WIDTH, HEIGHT, "round,pad=0,rounding_size=0.06", fc=fill, ec=GREY))
        numbers = f"lesson{'s' * (len(lessons) > 1)} " + ", ".join(f"{number:02}" for number in lessons)
        numbers = "lessons 00, 12" if title == "Task" else numbers
        ax.text(x + WIDTH / 2, y + 0.2, title, size=11, weight="bold", color=ink, ha="center", va="center")
        ax.text(x + WIDTH / 2, y + 0.45, text, size=9, color=ink, ha="center", va="center")
        ax.text(x + WIDTH / 2, y + 0.68, numbers, size=8, color=ink if here else GREY, ha="center", va="center")
    for points, label, place in ARROWS:
        arrow(ax, points)
        ax.text(*place, label, size=8, ha="center", va="center")
    weight, colour = ("bold", HERE) if lesson == 8 else ("normal", GREY)
    ax.text(5.57, 1.3, "the whole loop: lesson 08", size=10, weight=weight, color=colour, ha="center", va="center")
    ax.plot([0.1, 8.75], [2.73, 2.73], color=GREY, linewidth=0.6, linestyle=":")
    ax.text(0.97, 3.37, "Around the loop", size=10, color=GREY, ha="center", va="center")
    return fig
