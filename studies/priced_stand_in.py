"""The priced study at its full size, with the stand-in for a generator. docs/results.md has its protocol.

python studies/priced_stand_in.py      writes outputs/reference/priced/stand_in.json
"""

from dataclasses import replace
from typing import Any

import numpy as np

from scoreflow_lite import Settings, storage
from scoreflow_lite.course.shipped import menu_scores
from scoreflow_lite.course.stand_in import Condition, Grid, StandIn
from scoreflow_lite.loss import dpo, score_dpo
from scoreflow_lite.scoring.replay import table_for
from scoreflow_lite.settings import reference_folder

FILE = reference_folder() / "priced" / "stand_in.json"
SEEDS, TUNING_SEEDS, TEST_TASKS = range(5), (100, 101), 4000
PRICED = Condition(token_price=0.02, n_train=800)
LOSSES = {
    "scoreflow": (PRICED, 1, score_dpo),
    "alpha_3": (PRICED, 3, score_dpo),
    "dpo": (PRICED, 0, dpo),
    "dpo_unpriced": (replace(PRICED, token_price=0), 0, dpo),
}


def study(executor: str) -> dict[str, Any]:
    settings = Settings(profile="cpu", score_table=True, tasks="faithful-cot", executor=executor)
    learner = StandIn.of(settings)
    rows = menu_scores(settings.changed(**table_for(settings)["sizes"]), "test")[-TEST_TASKS:]
    test = Grid.of(rows, learner.kinds)
    tested = replace(learner, validation=test)  # it only measures: every choice is the learner's
    measures = {"priced": test.scores(PRICED), "right": test.grades.mean(-1), "tokens": test.tokens.mean(-1)}

    found: dict[str, dict[str, np.ndarray]] = {}
    for name, (condition, alpha, loss) in LOSSES.items():
        logits = learner.trial(condition, alpha, loss, SEEDS, TUNING_SEEDS).logits
        found[name] = {measure: tested.expected(logits, values) for measure, values in measures.items()}
    for name, condition in (("fixed", PRICED), ("most_accurate", Condition())):
        best = learner.validation.scores(condition).mean(0).argmax()
        found[name] = {measure: np.tile(values[:, best], (len(SEEDS), 1)) for measure, values in measures.items()}

    return {
        name: {measure: float(values.mean()) for measure, values in its.items()}
        | {f"lead_of_{ours}": tested.lead(found[ours]["priced"], its["priced"]) for ours in ("scoreflow", "alpha_3")}
        for name, its in found.items()
    }


if __name__ == "__main__":
    storage.write(FILE, {"format": 1, "executors": {name: study(name) for name in ("gpt-4", "gpt-3.5-turbo")}})
