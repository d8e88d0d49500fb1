"""The comparison and its figures, over runs against a scripted server; and the baselines on each family."""

import json
import re
from dataclasses import replace
from statistics import fmean

import pytest
from scripted import plant_table, programs_win, scripted_scorer
from scripted_server import Response, ScriptedServer

from scoreflow_lite import ScoreFlowError, Settings, Task, evaluate, load_tasks, open_run, optimize
from scoreflow_lite.cli import main
from scoreflow_lite.course.plots import comparisons, searches
from scoreflow_lite.reports.comparison import compare, labels, pareto_front
from scoreflow_lite.reports.inspection import describe_run
from scoreflow_lite.rivals.baselines import BASELINES, baseline
from scoreflow_lite.workflows import prompts

TASKS = [Task(f"t{n}", "math", f"What is twice {n}?", str(2 * n)) for n in range(10, 40)]


def reply(messages):
    """Right when told to be direct; otherwise right on 10 and 11 alone."""
    text = messages[-1]["content"]
    number = int((re.findall(r"twice (\d+)", text) or [0])[0])
    return f"Answer: {2 * number if text.endswith(prompts.DIRECT) or number < 12 else 0}"


@pytest.fixture
def options():
    with ScriptedServer(reply) as server:
        yield dict(executor="scripted", base_url=server.url, tasks=TASKS, n_test="none", price_in=100, price_out=100)


def test_runs_are_paired_against_the_first(options):
    first, better, same = compare([evaluate(name, **options) for name in ("cot", "io", "self_consistency")]).rows
    assert first["test score"].startswith("0.067 [") and first["verdict"] == ""
    assert better["against the first"].startswith("+0.933 [+0.8") and better["verdict"] == "better"
    assert same["verdict"] == "inconclusive" and (first["calls a task"], same["calls a task"]) == ("1.0", "5.0")
    assert first["dollars per 1,000 tasks"] == f"${first['tokens a task'] / 10:.4f}"


def test_a_priced_score_is_shown_beside_the_plain_one_with_a_verdict_of_its_own(options):
    options["tasks"] = [Task(f"t{n}", "math", "What is twice 10?" + " Now." * 3 * n, "20") for n in range(10)]
    cheap, costly = evaluate("cot", token_price=0.5, **options), evaluate("self_consistency", **options)
    first, second = compare(cheap, costly).rows
    assert first["test score"][:5] == second["test score"][:5] == "1.000"
    assert (second["verdict"], second["priced verdict"]) == ("inconclusive", "worse")
    value = fmean(1 - 0.5 * row["tokens"] / 1000 for row in cheap.results)
    assert first["priced score"].startswith(f"{value:.3f}") and f"priced score {value:.3f}" in describe_run(cheap)
    assert "priced score" not in repr(compare(costly)) + describe_run(costly)


def test_each_seed_is_shown_and_pooled_and_a_budget_does_not_split_a_method(options):
    runs = [evaluate("cot", split="test", seed=seed, **options) for seed in (0, 1)]
    runs += [optimize("fixed", seed=seed, budget=100 + seed, **options) for seed in (2, 1, 0)]
    table = compare(runs)
    rows = table.rows
    assert [(row["method"], row["seed"]) for row in rows] == [
        *(("cot", seed) for seed in ("0", "1", "pooled")),
        *(("fixed", seed) for seed in ("0", "1", "2", "pooled")),
    ]
    assert [row["verdict"] for row in rows[3:]] == ["better", "better", "", "better"]
    assert rows[-1]["tasks"] == 27 and "has no run with seed 2 to set fixed against" in repr(table)
    assert rows[0]["calls to optimize"] == 0
    assert rows[3]["calls to optimize"] == runs[-1].summary["cost"]["optimization"]["calls"] > 0


def test_variants_are_labelled_by_the_settings_that_differ(options):
    runs = [optimize("judgeflow", blame=blame, **options) for blame in ("judge", "random")]
    runs.append(optimize("aflow", operators="custom", **options))
    assert labels(runs) == ["judgeflow", "judgeflow (blame=random)", "aflow (operators=custom)"]
    own = [evaluate(f"def workflow():\n    return custom('{text}')", **options) for text in "ab"]
    assert len({row["method"] for row in compare(own).rows}) == 2


def test_runs_are_compared_on_the_tasks_that_they_share(options):
    whole, search = evaluate("cot", **options), optimize("fixed", **options)
    table = compare([whole, search])
    assert table.rows[1]["verdict"] == "better" and compare([whole, search], common=True) == table
    assert f"on {search.summary['n_tasks']} tasks that the runs share. The largest run has 30." in repr(table)
    early, late = evaluate("io", **options | {"tasks": TASKS[:8]}), evaluate("cot", **options | {"tasks": TASKS[1:]})
    rows = compare([early, late]).rows
    assert [row["tasks"] for row in rows] == [7, 7] and rows[1]["against the first"].startswith("-0.857")


def test_tasks_that_only_share_an_id_are_never_paired(options):
    whole, edited = evaluate("io", **options), [replace(task, problem=f"{task.problem} Quick!") for task in TASKS]
    partly = evaluate("cot", **options | {"tasks": TASKS[:6] + edited[6:]})
    assert [row["tasks"] for row in compare([whole, partly], common=True).rows] == [6, 6]
    apart = compare([whole, evaluate("io", **options | {"tasks": edited})], common=True)
    assert apart.rows[1]["verdict"] == "no verdict" and "another set of tasks" in apart.notes[-1]


def rewritten(run, **changes):
    (run.folder / "summary.json").write_text(json.dumps(run.summary | changes))
    return open_run(run.folder)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"tasks": [replace(task, answer="0") for task in TASKS[:9]]}, "another answer key (on 9 of 9 tasks)"),
        ({"metric": "exact"}, "another metric (exact, not "),
        ({"grader": lambda task, output: 1}, "another grader"),
    ],
)
def test_runs_that_were_graded_differently_get_no_verdict(change, named, options):
    table = compare(evaluate("cot", **options), evaluate("cot", **options | change))
    assert (table.rows[1]["against the first"], table.rows[1]["verdict"]) == ("", "no verdict")
    assert named in table.notes[1] and table.notes[1].count("another") == 1


def test_results_versions_are_neither_paired_nor_pooled(options):
    old = [rewritten(evaluate(name, seed=seed, **options), results_version=1) for name, seed in (("io", 0), ("cot", 1))]
    table = compare([evaluate("cot", **options), *old])
    assert [(row["seed"], row["verdict"]) for row in table.rows] == [("0", ""), ("0", "no verdict"), ("1", "")]
    assert "another results version (1, not" in table.notes[1]


def test_seeds_of_different_profiles_are_not_pooled(options):
    runs = [evaluate("cot", seed=seed, profile=profile, **options) for seed, profile in enumerate(["smoke", "cpu"])]
    assert [row["method"] for row in compare(runs).rows] == ["cot (profile smoke)", "cot (profile cpu)"]


def test_runs_that_stored_only_ids_need_vouching_for(options):
    runs = [evaluate("io", **options), evaluate("cot", **options | {"tasks": TASKS[:8]})]
    rows = [row | {"problem_hash": None, "key_hash": None, "metric": None} for row in runs[0].results]
    (runs[0].folder / "results.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(ScoreFlowError, match="only their ids"):
        compare(runs[0].folder, runs[1])
    assert compare(runs[0].folder, runs[1], common=True).rows[1]["verdict"] == "worse"


def test_runs_may_be_given_apart_as_folders_or_as_a_folder_of_them(options, tmp_path):
    a, b = (evaluate(name, out=tmp_path / "runs" / name, **options) for name in ("cot", "io"))
    assert compare([a, b]) == compare(a, b) == compare(str(a.folder), b.folder) == compare(tmp_path / "runs")
    with pytest.raises(ScoreFlowError, match="not a run folder"):
        compare(tmp_path)


def test_the_command_fits_a_terminal_drops_zeros_and_keeps_an_unknown_price_unknown(options, capsys):
    folders = [str(evaluate(name, **options | {"price_in": None}).folder) for name in ("io", "cot")]
    assert main(["compare", *folders]) == 0
    shown = capsys.readouterr().out
    assert re.search(r"(?s)\| cot [^\n]*\| worse .*\| unknown +\|", shown)
    assert "to optimize" not in shown and "cut" not in shown
    long = options | {"executor": "a/model/with/a/long/name/" * 2}
    runs = [optimize("fixed", seed=seed, **each) for seed in (0, 1) for each in (options, long)]
    wide = repr(compare(runs))
    assert "dollars to optimize" in wide and f"| fixed (executor={long['executor']}) | pooled |" in wide
    assert max(map(len, shown.splitlines())) <= 100


def test_cut_replies_are_counted_for_each_run():
    def long_reasoning(messages):
        cut = not messages[-1]["content"].endswith(prompts.DIRECT) and "twice 1" in messages[-1]["content"]
        choice = {"message": {"content": "Answer: 2"}, "finish_reason": "length" if cut else "stop"}
        return Response(200, {"choices": [choice]})

    with ScriptedServer(long_reasoning) as server:
        runs = [evaluate(name, tasks=TASKS, base_url=server.url) for name in ("io", "cot")]
    table = compare(runs)
    assert [row["cut replies"] for row in table.rows] == [0, 10]
    assert "| cut replies |" in repr(table) and "10 replies were cut at reply_tokens" in describe_run(runs[1])


def test_a_summary_shows_each_kind_and_a_search_ends_with_its_workflow(options, monkeypatch):
    plant_table(monkeypatch, programs_win)
    tasks = [replace(task, kind="small" if n < 2 else "large") for n, task in enumerate(TASKS)]
    shown = describe_run(evaluate("cot", **options | {"tasks": tasks}))
    assert "  small: 1.000" in shown and "  large: 0.000" in shown and "won" not in shown
    search = optimize("fixed", score_table=True)
    assert describe_run(search).endswith(f"The workflow that won:\n{search.summary['workflow']}")
    assert describe_run(search).count("] on ") - 1 == len({row["kind"] for row in search.results}) > 1


def test_the_pareto_front_drops_what_is_matched_on_both():
    assert pareto_front([(3, 0.9), (1, 0.2), (2, 0.5), (1, 0.5), (4, 0.8)]) == [(1, 0.5), (3, 0.9)]


def test_the_figures_show_the_runs(options):
    run, empty = optimize("judgeflow", rounds=4, **options), optimize("aflow", budget=1, **options)
    moved = evaluate(run, executor="$other$", tasks="starter", n_test=3)
    history = run.rows("history")
    tree, budget = searches.plot_search_tree(run), comparisons.plot_budget([run, empty])
    assert "Chosen" in repr(tree)
    [line] = budget.axes[0].lines
    assert line.get_ydata()[-1] == history[run.summary["best_step"]]["validation_score"]
    blame = searches.plot_blame([{"ranking": [0, 1], "gains": gains} for gains in ([0, 1], [0, 1], [0, 0])])
    assert [bar.get_height() for bar in blame.axes[0].patches] == [3, 0, 0, 0, 2, 1]
    move = comparisons.plot_transfer([run, moved])
    assert move.axes[0].get_yticklabels()[1].get_text() == "\\$other\\$\non starter"
    others = [plot([run, empty]) for plot in (comparisons.plot_pareto, comparisons.plot_scores)]
    assert searches.plot_search_tree(empty).html
    for fig in (budget, blame, move, searches.plot_blame([]), *others):
        assert fig._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ScoreFlowError, match="no tree"):
        searches.plot_search_tree(moved)


@pytest.mark.parametrize("family", ["math", "qa", "code"])
@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_solves_each_family(name, family):
    task = next(task for task in load_tasks("starter") if task.family == family)
    right = prompts.fenced(task.answer) if family == "code" else f"Answer: {task.answer}"
    [scored] = scripted_scorer(lambda request: right, Settings.create()).score([(baseline(name, family), task)], 1)
    assert (scored.score, scored.error) == (1, None)
    calls = {"io": 1, "cot": 1, "self_consistency": 5, "medprompt": 3, "multipersona": 6, "self_refine": 2}
    if name == "ensemble":
        operators = {step.operator for step in scored.traces[0].steps}
        assert {"sc_ensemble", dict(math="programmer", qa="answer_generate", code="test")[family]} < operators
    else:
        assert scored.calls == calls[name]


def test_medprompt_votes_five_times_over_shuffled_chains_and_self_refine_stops_after_three_rounds():
    def script(request):
        text = request.messages[-1][1]
        if request.messages[0][1] == prompts.CHOOSE:
            return re.search(r"([A-C]): Answer: 20", text)[1]
        return f"Answer: {19 + request.draw[2] + int((re.findall(r'Proposed: Answer: ([0-9]+)', text) or [0])[0])}"

    jobs = [(baseline(name, "math"), TASKS[0]) for name in ("medprompt", "self_refine")]
    votes, refined = scripted_scorer(script, Settings.create()).score(jobs, 1)
    orders = [tuple(step.arguments["solutions"]) for step in votes.traces[0].steps if step.operator == "sc_ensemble"]
    assert votes.score == 1 and len(orders) == 5 and len(set(orders)) > 1
    assert refined.calls == 4


@pytest.mark.parametrize(
    ("answers", "by_vote", "asks"),
    [(["7", "$20.00", "9", "20", "20"], 1, False), (["7", "20", "9", "20", "5"], 1, True)],
)
def test_self_consistency_is_a_plain_vote_and_an_ensemble_keeps_a_strict_majority(answers, by_vote, asks):
    def script(request):
        return "A" if request.messages[0][1] == prompts.CHOOSE else f"Answer: {answers[request.draw[2]]}"

    scorer, voting = scripted_scorer(script, Settings.create()), baseline("self_consistency", "math")
    voted, ensemble = scorer.score([(voting, TASKS[0]), (voting.replace("vote", "sc_ensemble"), TASKS[0])], 1)
    assert (voted.score, voted.calls, ensemble.calls) == (by_vote, 5, 6 if asks else 5)
    picks = scorer.score([(ensemble.workflow, task) for task in TASKS], 1)
    assert (len({each.traces[0].output for each in picks}) > 1) == asks, (
        "the letter A must not always be the first draft"
    )


def test_the_task_seed_lets_seeds_share_their_tasks_and_calls(options):
    first, second = (evaluate("cot", split="test", seed=seed, task_seed=7, **options) for seed in (0, 1))
    assert first.results == second.results and second.summary["executor_calls"] == 0
