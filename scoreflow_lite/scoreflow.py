"""ScoreFlow, Algorithm 1 of Wang et al. (2025).

Departures, each a setting: a warm start and a grammar for small generators; training on every workflow scored so far;
a share of samples drawn at random from the grammar, which keeps pairs coming; all pairs weighted by d.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from .errors import ScoreFlowError
from .generator import Draft, Generator
from .pairs import Sample
from .scoring import Scorer
from .scoring.validation import Validation, validate
from .settings import Settings
from .tasks import Task
from .train import Term, Update, pair_terms, train

Objective = Callable[[Generator, Sequence[Sample], Mapping[str, Task], Settings], Sequence[Term]]


@dataclass(frozen=True)
class Iteration:
    """What one iteration did. If the scores preferred nothing, it has no updates, and is the last."""

    number: int
    drafts: list[Draft]
    new: list[Sample]
    trained_on: list[Sample]
    updates: list[Update]
    validation: Validation


def iterate(
    generator: Generator,
    scorer: Scorer,
    tasks: Sequence[Task],
    validation_tasks: Sequence[Task],
    scores: Sequence[float],
    samples: Sequence[Sample] = (),
    objective: Objective = pair_terms,
) -> Iterator[Iteration]:
    """Train the generator, and pause after each iteration.

    `scores` holds the validation scores so far, from the untrained generator's on, and `samples` what it has sampled.
    """
    settings, by_id = scorer.settings, {task.id: task for task in tasks}
    scores, samples = list(scores), list(samples)
    while not should_stop(scores, settings):
        number = len(scores)
        drafts = sample(generator, tasks, number)  # steps 1 and 2: k valid workflows a task
        new = score(scorer, drafts, number)  # step 3: the mean grade of each
        samples = samples + new if settings.keep_history and not on_policy(settings) else new
        terms = objective(generator, samples, by_id, settings)  # step 4: pairs, weighted by d
        if not terms:
            yield Iteration(number, drafts, new, samples, [], {})
            return
        updates = train(generator, terms, settings)  # step 5: Score-DPO
        validation = validate(scorer, generator.write, validation_tasks)
        scores.append(validation["validation_score"])
        yield Iteration(number, drafts, new, samples, updates, validation)


def should_stop(scores: Sequence[float], settings: Settings) -> bool:
    """After `iterations`, or once the validation score has not risen for `patience` of them."""
    done = len(scores) - 1
    return done >= settings.iterations or done - scores.index(max(scores)) >= settings.patience


def best_iteration(scores: Sequence[float]) -> int:
    """The one with the best validation score; the later one on a tie, since it has seen more."""
    return max(range(len(scores)), key=lambda number: (scores[number], number))


def on_policy(settings: Settings) -> bool:
    """Whether the objective can learn only from what the generator, as it is now, has sampled."""
    return settings.objective not in ("score_dpo", "dpo", "sft")


def sample(generator: Generator, tasks: Sequence[Task], iteration: int) -> list[Draft]:
    """k drafts a task. Some are random, since a generator that is sure of itself writes copies, which tie."""
    settings, label = generator.settings, f"iteration {iteration}"
    exploring = 0 if on_policy(settings) else round(settings.k * settings.explore)
    return generator.sample(tasks, settings.k - exploring, label=label) + generator.explore(tasks, exploring, label)


def score(scorer: Scorer, drafts: Sequence[Draft], iteration: int) -> list[Sample]:
    valid = [draft for draft in drafts if not draft.fault]
    if not valid:
        fault = Counter(draft.fault for draft in drafts).most_common(1)[0][0]
        raise ScoreFlowError(f"The generator wrote no valid workflow ({fault}). Set grammar or raise warm_start_steps.")
    jobs = list(dict.fromkeys((draft.workflow, draft.task) for draft in valid))
    values = dict(zip(jobs, map(scorer.value, scorer.score(jobs)), strict=True))
    return [Sample(d.task.id, d.workflow, values[d.workflow, d.task], d.ids, iteration, d.at_random) for d in valid]
