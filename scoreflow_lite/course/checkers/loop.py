"""Checkers for the lesson on the loop: when to stop, Algorithm 1, and the scoring step that had a bug."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...settings import Settings
from .expecting import Answer, expect, expect_form, same

Job = tuple[str, Any]  # a workflow and a task


def library_should_stop(scores: Sequence[float], patience: int) -> bool:
    from ...scoreflow import should_stop  # this loads the model libraries, which few checkers need

    return should_stop(scores, Settings(iterations=len(scores), patience=patience))


def check_should_stop(answer: Answer) -> None:
    expect(answer, ([0.3, 0.5, 0.4], 2), False, "Only one iteration has passed since the best.")
    expect(answer, ([0.3, 0.5, 0.4, 0.45], 2), True, "Count from the best score, not from the latest.")
    expect(answer, ([0.3, 0.3, 0.3], 2), True, "A tie is not an improvement.")
    expect(answer, ([0.3], 1), False, "Nothing has been trained yet.")
    expect(answer, ([0.3, 0.2], 1), True, "The untrained generator's score can be the best.")
    expect(answer, ([0.5, 0.4, 0.3, 0.2], 2), True, "It stays true when more than `patience` iterations have failed.")
    expect(answer, ([0.9, 0.2, 0.3, 0.4], 2), True, "A rise is no improvement unless it passes the best so far.")
    expect(answer, ([0.5, 0.4, 0.3, 0.6], 2), False, "A new best score starts the count again.")


def library_scoreflow_loop(
    sample: Answer, score: Answer, make_dataset: Answer, train: Answer, validate: Answer, iterations: int, stop: Answer
) -> list[float]:
    """`scoreflow.iterate`, with the validation that `runs.training.search` puts around it."""
    samples: list[Any] = []
    history = [validate()]
    for iteration in range(1, iterations + 1):
        samples = samples + score(sample(iteration))
        dataset = make_dataset(samples)
        if not dataset:
            break
        train(dataset)
        history.append(validate())
        if stop(history):
            break
    return history


def papers_loop(
    sample: Answer, score: Answer, make_dataset: Answer, train: Answer, validate: Answer, iterations: int, stop: Answer
) -> list[float]:
    """Algorithm 1 as the paper has it: an iteration trains on its own samples alone, and ties do not end the loop."""
    history = [validate()]
    for iteration in range(1, iterations + 1):
        train(make_dataset(score(sample(iteration))))
        history.append(validate())
        if stop(history):
            break
    return history


def check_scoreflow_loop(answer: Answer) -> None:
    cases = [
        (1, 9, True, "Validate before any training. Then sample, score, make the data set, train, and validate again."),
        (3, 9, True, "Count from 1. Make the data set from the new samples, or from all so far, oldest first."),
        (3, 1, True, "End the loop once stop(history) is true. Ask it after the newest score has joined the history."),
        (3, 9, False, "With no pairs there is nothing to learn from. Either end the loop, or validate and go on."),
    ]
    for iterations, stop_after, has_pairs, hint in cases:
        run = partial(calls_of, iterations=iterations, stop_after=stop_after, has_pairs=has_pairs)
        calls, got = run(answer)
        wanted_calls, wanted = run(papers_loop)
        if calls != wanted_calls:
            wanted_calls, wanted = run(library_scoreflow_loop)
        for place, (call, wanted_call) in enumerate(zip([*calls, "the end"], [*wanted_calls, "the end"])):
            after = f"After {calls[place - 1]}" if place else "First"
            assert call == wanted_call, f"{hint}\n{after} should come {wanted_call}, and there came {call}."
        assert same(got, wanted), f"It should return every validation score, {wanted}, and gave {got!r}."
        expect_form(got, wanted)


def calls_of(loop: Answer, iterations: int, stop_after: int, has_pairs: bool) -> tuple[list[str], Any]:
    """Run a loop on steps that only note how they were called. Returns those notes, and the loop's result."""
    calls: list[str] = []

    def sample(iteration: int) -> list[str]:
        calls.append(f"sample({iteration})")
        return [f"draft {iteration}"]

    def score(drafts: list[str]) -> list[str]:
        calls.append(f"score({list(drafts)})")
        return [draft.replace("draft", "sample") for draft in drafts]

    def make_dataset(samples: list[str]) -> list[str]:
        calls.append(f"make_dataset({list(samples)})" if has_pairs else "make_dataset(samples that all tie)")
        return [f"entry of {len(samples)}"] if has_pairs else []

    def train(dataset: list[str]) -> None:
        if dataset:  # training on nothing changes nothing
            calls.append(f"train({list(dataset)})")

    def validate() -> float:
        calls.append("validate()")
        return calls.count("validate()") / 8

    return calls, loop(
        sample, score, make_dataset, train, validate, iterations, lambda scores: len(scores) > stop_after
    )


def library_score_once(jobs: Sequence[Job], score_of: Answer) -> list[float]:
    """As `scoreflow.score` does it."""
    scores = {job: score_of(*job) for job in dict.fromkeys(jobs)}
    return [scores[job] for job in jobs]


def check_score_once(answer: Answer) -> None:
    scores = {("A", "x"): 1.0, ("B", "x"): 0.0, ("A", "y"): 0.25, ("B", "y"): 0.5}
    runs: list[Job] = []

    def score_of(workflow: str, task: str) -> float:
        runs.append((workflow, task))
        return scores[workflow, task]

    cases = [
        ([("A", "x"), ("B", "x")], "Return the score of each job, in the jobs' order."),
        ([("A", "x"), ("A", "y"), ("B", "y")], "What does a score depend on, besides the workflow?"),
        ([("B", "x"), ("A", "y"), ("B", "x"), ("A", "y")], "A copy needs its score too."),
    ]
    for jobs, hint in cases:
        runs.clear()
        expect(lambda jobs: answer(jobs, score_of), (jobs,), [scores[job] for job in jobs], hint)
        assert len(runs) == len(set(jobs)), f"Keep the saving: {jobs} needs {len(set(jobs))} runs, not {len(runs)}."
