"""Checkers for the lesson on the loop: when to stop, Algorithm 1, and the scoring step that had a bug."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...settings import Settings
from ...tasks import Task
from .expecting import Answer, call, expect, expect_form, same

Job = tuple[str, Task]  # a workflow and its task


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
    sample: Answer, score: Answer, make_dataset: Answer, train: Answer, validate: Answer, iterations: int, stop: Answer,
    as_in_the_paper: bool = False,
) -> list[float]:  # fmt: skip
    """`scoreflow.iterate`. In the paper an iteration trains on its own samples alone, and ties do not end the loop."""
    samples: list[Any] = []
    history = [validate()]
    for iteration in range(1, iterations + 1):
        samples = ([] if as_in_the_paper else samples) + score(sample(iteration))
        dataset = make_dataset(samples)
        if not dataset and not as_in_the_paper:
            break
        train(dataset)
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
        wanted_calls, wanted = run(partial(library_scoreflow_loop, as_in_the_paper=True))
        if calls != wanted_calls:
            wanted_calls, wanted = run(library_scoreflow_loop)
        for place, (made, wanted_call) in enumerate(zip([*calls, "the end"], [*wanted_calls, "the end"])):
            after = f"After {calls[place - 1]}" if place else "First"
            assert made == wanted_call, f"{hint}\n{after} should come {wanted_call}, and there came {made}."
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
    x, y = Task("x", "math", "What is 6 times 7?", "42"), Task("y", "qa", "Is a plum a fruit?", "yes")
    scores = {("A", x): 1.0, ("B", x): 0.0, ("A", y): 0.25, ("B", y): 0.5}
    runs: list[Job] = []

    def score_of(workflow: str, task: Task) -> float:
        runs.append((workflow, task))
        return scores[workflow, task]

    cases = [
        ([("A", x), ("B", x)], "Return the score of each job, in the jobs' order."),
        ([("A", x), ("A", y), ("B", y)], "What does a score depend on, besides the workflow?"),
        ([("B", x), ("A", y), ("B", x), ("A", y)], "A copy needs its score too."),
    ]
    for jobs, hint in cases:
        runs.clear()
        got, wanted = call(answer, (list(jobs), score_of), hint), [scores[job] for job in jobs]
        shown = [(workflow, task.id) for workflow, task in jobs]
        assert same(got, wanted), f"{hint}\nFor the jobs {shown} it should give {wanted}, and gave {got!r}."
        expect_form(got, wanted)
        assert len(runs) == len(set(jobs)), f"Keep the saving: {shown} needs {len(set(jobs))} runs, not {len(runs)}."
