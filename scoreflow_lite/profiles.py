"""Sets of defaults: one for each kind of machine, those that a task set declares, and the score table's."""

from typing import Any

SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
GRANITE, SMOLLM3 = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM3-3B"

# What each profile changes in the defaults of `Settings`.
PROFILES: dict[str, dict[str, Any]] = {
    "smoke": dict(
        n_train=3, n_validation=3, n_test=3, k=4, repeats=2, iterations=1, epochs=1, warm_start_steps=16, rounds=1
    ),
    "cpu": dict(executor=GRANITE, prompts="rules", reply_tokens=256, blocks="all"),
    "gpu": dict(
        generator=SMOLLM3,
        executor=SMOLLM3,
        quantize_executor=True,
        prompts="rules",
        tasks="gsm8k,mbpp,drop",
        difficulty=3,
        blocks="all",
        n_train=96,
        n_validation=96,
        n_test=240,
        reply_tokens=320,
        workflow_tokens=256,
        free_text=True,
        learning_rate=3e-4,
        rounds=20,
    ),
    "paper": dict(
        generator="meta-llama/Llama-3.1-8B-Instruct",
        executor="gpt-4o-mini",
        base_url="https://api.openai.com/v1",
        tasks="gsm8k",
        n_train=None,
        n_validation=None,
        n_test=None,
        executor_temperature=0.0,
        reply_tokens=1024,
        grammar=False,
        free_text=True,
        warm_start_steps=0,
        temperature=0.2,
        top_p=0.95,
        workflow_tokens=1000,
        reject_template=True,
        learning_rate=1e-6,
        lora_targets="q_proj,v_proj",
        lora_depth=1.0,
        beta=0.1,
        epochs=1,
        keep_history=False,
        sampled_pairs=2000,
        explore=0.0,
        rounds=20,
    ),
}

# A profile chose these two for its own executor. Any other gets the plain ones.
FOR_ANY_EXECUTOR: dict[str, Any] = dict(quantize_executor=False, prompts="examples")

# What a task set declares for itself, by profile. The starter set keeps the executor whose replies are recorded.
DECLARED: dict[str, dict[str, dict[str, Any]]] = {
    "starter": {"cpu": dict(executor=MEDIUM, prompts="examples", reply_tokens=96, blocks="plain")}
}

# What the score table was recorded with. A replay cannot change these.
TABLE_CONDITIONS: dict[str, Any] = dict(
    tasks="starter",
    task_seed=0,
    difficulty=2,
    operators="custom,answer_generate,programmer,test",
    blocks="plain",
    executor=MEDIUM,
    quantize_executor=False,
    base_url=None,
    executor_temperature=0.3,
    prompts="examples",
    reply_tokens=96,
    grammar=True,
    free_text=False,
)
# All that it holds.
TABLE_SIZES: dict[str, Any] = dict(n_train=24, n_validation=36, n_test=72, repeats=3, test_repeats=1)
TABLE_TRAINING: dict[str, Any] = dict(iterations=2, epochs=2, warm_start_steps=20, lora_depth=1 / 6)
# Each objective's own, chosen on the table's validation tasks by `objectives.py tune`.
TABLE_TUNED: dict[str, dict[str, Any]] = {
    "score_dpo": dict(learning_rate=1e-3, beta=0.1),
    "dpo": dict(learning_rate=1e-3, beta=0.5),
    "sft": dict(learning_rate=3e-3),
    "ppo": dict(learning_rate=3e-4, beta=0.1),
}


# Without the grammar, a small model must keep the form by itself. These were chosen on training tasks.
FREE_WRITING: dict[str, Any] = dict(temperature=0.6, learning_rate=3e-4, winner_likelihood=1.0)
DECIDING = ("profile", "tasks", "score_table", "objective", "grammar")


def defaults_for(profile: str, tasks: str, score_table: bool, objective: str, grammar: bool) -> dict[str, Any]:
    """What differs from the defaults of `Settings`, for a run that names these, the `DECIDING` ones."""
    defaults = PROFILES[profile]
    if score_table:
        table = TABLE_SIZES | TABLE_TRAINING | TABLE_TUNED[objective] | TABLE_CONDITIONS
        return table | defaults if profile == "smoke" else table
    if not grammar and profile != "paper":
        defaults = defaults | FREE_WRITING
    return defaults | declared_by(tasks, profile)


def declared_by(tasks: str, profile: str) -> dict[str, Any]:
    """The defaults that all of these task sets declare alike. `NAME:PART` is a part of the set NAME."""
    names = [source.strip().lower().partition(":")[0] for source in tasks.split(",") if source.strip()]
    first, *others = [DECLARED.get(name, {}).get(profile, {}) for name in names] or [{}]
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}
