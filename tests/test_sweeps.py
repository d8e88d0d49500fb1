"""What a sweep prints and writes."""

from dataclasses import asdict, replace

import pytest
from scripted import plant_table, programs_win
from scripted_server import ScriptedServer

from scoreflow_lite import Settings, sweep
from scoreflow_lite.cli import main
from scoreflow_lite.course.plots.comparisons import plot_scores
from scoreflow_lite.reports.comparison import pooled, variants
from scoreflow_lite.reports.sweeps import summary_table


@pytest.fixture(autouse=True)
def table(monkeypatch):
    plant_table(monkeypatch, programs_win)


def as_if(run, **options):
    """A search's run, as if ScoreFlow had made it with these options and otherwise with its defaults."""
    settings = Settings.create(profile="cpu", score_table=True, seed=run.settings.seed, **options)
    return replace(run, summary=run.summary | {"method": "scoreflow", "updates": 1, "settings": asdict(settings)})


def test_the_table_names_what_follows_from_the_swept_setting():
    ours, theirs = (sweep(method, seed=[0, 1], score_table=True) for method in ("fixed", "random"))
    table = summary_table([*map(as_if, ours), *(as_if(run, objective="ppo") for run in theirs)])
    assert [row["method"] for row in table.rows] == ["scoreflow (objective=score_dpo)", "scoreflow (objective=ppo)"]
    assert "its own default learning_rate" in repr(table)
    table = summary_table([*map(as_if, ours), *(as_if(run, loss="mine.py:ipo") for run in theirs)])
    assert [row["method"] for row in table.rows] == ["scoreflow", "scoreflow (loss=mine.py:ipo)"]
    assert "Yours inherit them" in table.notes[-2]


def test_the_figures_draw_the_paired_difference(tiny_llama):
    options = dict(score_table=True, generator=tiny_llama, warm_start_steps=0, test_temperature=1)
    runs = sweep("scoreflow", seed=[0, 1], objective=["score_dpo", "dpo"], **options)
    scores, leads = plot_scores(runs).axes
    assert scores.get_yticklabels()[1].get_text().startswith("scoreflow (objective=dpo)")
    lead, bounds = pooled(variants(runs)[1]).lead()
    assert leads.lines[0].get_xdata()[0] == lead and tuple(leads.collections[0].get_segments()[0][:, 0]) == bounds


def test_a_second_sweep_replaces_its_own_files_and_never_an_edited_one(tmp_path, capsys):
    out = tmp_path / "sweep"
    command = ["sweep", "fixed,random", "--score-table", "--out", str(out), "--seed"]
    assert main([*command, "0,1"]) == 0
    names = {f"{name}.{form}" for name in ("sweep", "curves") for form in ("png", "pdf")} | {"sweep.csv"}
    assert {path.name for path in out.glob("[!.]*.*")} == names
    drawn = (out / "sweep.png").read_bytes()
    for name in ("sweep.csv", "curves.pdf"):
        (out / name).write_text("mine")
    for _ in range(2):
        assert main([*command, "0,1,2"]) == 0
    assert {path.name for path in out.glob("[!.]*.*")} == names | {"sweep-2.csv", "curves-2.pdf"}
    assert (out / "sweep.csv").read_text() == (out / "curves.pdf").read_text() == "mine"
    assert (out / "sweep.png").read_bytes() != drawn and "fixed,2," in (out / "sweep-2.csv").read_text("utf-8")
    assert "sweep-2.csv, since you edited sweep.csv." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "named"),
    [(["--metric", "number,exact"], "another metric (exact, not number)"), (["--difficulty", "1,2"], "another set")],
)
def test_a_sweep_over_the_grading_or_the_tasks_ends_in_a_table_without_a_verdict(flags, named, tmp_path, capsys):
    (path := tmp_path / "sums.csv").write_text("question,answer\n" + "".join(f"{n} + 0?,{n}\n" for n in range(9)))
    tasks = "starter:math" if "--difficulty" in flags else str(path)
    with ScriptedServer(lambda messages: "Answer: 4") as server:
        assert main(["sweep", "random", "--tasks", tasks, "--base-url", server.url, *flags]) == 0
    shown = capsys.readouterr().out
    assert named in shown and "| no verdict |" in shown and "against the first" not in shown


def test_a_sweep_sets_priced_scores_only_beside_others_at_that_price(tmp_path):
    table = summary_table(sweep("fixed,random", score_table=True, token_price=0.5))
    row = table.rows[0]
    assert row["priced validation"] < row["validation"] == 1 and row["test score"].startswith("1.000")
    assert row["priced score"] < "1" and "Choose by the priced validation" in repr(table)
    assert main(["sweep", "fixed", "--score-table", "--token-price", "0.1,0.5", "--out", str(tmp_path / "out")]) == 0
    head = (tmp_path / "out" / "sweep.csv").read_text("utf-8-sig").splitlines()[0]
    assert "priced" not in head and "tokens_a_task,dollars_per_1000_tasks" in head
    assert (tmp_path / "out" / "frontier.png").exists()


def test_a_sweep_keeps_an_instruction_with_commas_whole(tmp_path, capsys):
    (path := tmp_path / "sums.csv").write_text("question,answer\n" + "".join(f"{n} + 0?,{n}\n" for n in range(9)))
    told = ["--instruction", "Add, then answer.", "--instruction", "Be brief."]
    with ScriptedServer(lambda messages: "Answer: 4") as server:
        assert main(["sweep", "random", "--tasks", str(path), "--base-url", server.url, *told]) == 0
    assert "[1/1]" in capsys.readouterr().out and all(text in str(server.requests) for text in told[1::2])
