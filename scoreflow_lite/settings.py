"""Every option, in one frozen object. A flag, a notebook parameter and an argument share one name."""

import difflib
import json
import math
import os
import subprocess
import sys
from dataclasses import Field, asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, get_args

from .errors import ScoreFlowError
from .profiles import DECIDING, FOR_ANY_EXECUTOR, MEDIUM, PROFILES, SMALL, TABLE_CONDITIONS, TABLE_SIZES, defaults_for
from .profiles import LARGE as LARGE


def option(default: Any, text: str, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, "choices": choices})


METRICS = ("number", "math", "choice", "label", "exact", "f1", "drop", "hotpotqa", "code")
DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A run's options. `create()` starts from a profile; the plain constructor from cpu's on the starter set."""

    profile: str = option("cpu", "the set of defaults; chosen from the hardware unless named", choices=tuple(PROFILES))
    seed: int = option(0, "fixes every random draw", high=2**31 - 1)
    task_seed: int | None = option(None, "fixes the tasks and the executor's draws; by default seed", high=2**31 - 1)
    out: str | None = option(None, "the run folder; by default one under outputs/, named after the settings")
    cache: str | None = option(None, "the folder of the call cache; by default outputs/cache")
    recorded: bool = option(False, "take the executor's replies from our recorded study, where it has them")
    score_table: bool = option(False, "replay scores from our recorded table, so that no executor runs")
    device: str = option("auto", "where local models run", choices=("auto", "cpu", "cuda", "mps"))
    dtype: str = option("auto", "the arithmetic of local models", choices=DTYPES)

    tasks: str = option("starter", "'starter', a benchmark's name or a file; join several with commas")
    test_tasks: str | None = option(None, "a published test split; `tasks` then gives training and validation tasks")
    question: str | None = option(None, "how a file's columns make the question, such as '{story} {ask}'")
    answer: str | None = option(None, "the column of a file that holds the answer")
    metric: str | None = option(None, "how a file's answers are graded; by default by their form", choices=METRICS)
    difficulty: int = option(2, "how hard the starter tasks are", low=1, high=3)
    n_train: int | None = option(48, "most training tasks; none means all", low=1)
    n_validation: int | None = option(72, "most validation tasks; none means all", low=1)
    n_test: int | None = option(144, "most test tasks; none means all", low=1)
    split: str = option("all", "the tasks that `evaluate` scores", choices=("all", "train", "validation", "test"))
    operators: str | None = option(None, "the operators on offer, joined by commas; by default the task family's")
    blocks: str = option("plain", "what may follow a workflow's first answer", choices=("plain", "checks", "all"))

    executor: str = option(MEDIUM, "the model that runs the operators")
    base_url: str | None = option(None, "an OpenAI-compatible server for the executor; the key is OPENAI_API_KEY")
    quantize_executor: bool = option(False, "hold a local executor in 4-bit NF4, shared with an equal generator")
    executor_temperature: float = option(0.3, "above 0, repeats are independent samples", high=2)
    prompts: str = option("examples", "how the operators instruct the executor", choices=("examples", "rules"))
    reply_tokens: int = option(96, "the executor's longest reply", low=1)
    extra_body: str | None = option(None, "extra fields for each request to the server, as a JSON object")
    concurrency: int = option(8, "requests in flight to the server", low=1, high=1024)
    price_in: float | None = option(None, "dollars per million prompt tokens")
    price_out: float | None = option(None, "dollars per million reply tokens")
    max_calls: int | None = option(None, "stop, resumably, after sending this many calls")
    max_tokens: int | None = option(None, "stop, resumably, after spending this many tokens")
    max_dollars: float | None = option(None, "stop, resumably, after spending this much")

    repeats: int = option(3, "runs of a workflow on a training task", low=1)
    test_repeats: int = option(1, "runs of a workflow on a validation or test task", low=1)
    budget: int | None = option(None, "distinct calls that a method may use to optimize, cached or not", low=1)
    token_price: float = option(0.0, "score subtracted per 1,000 executor tokens while optimizing")

    generator: str = option(SMALL, "the model that writes workflows, and is trained")
    quantize: bool = option(True, "hold the generator's frozen weights in 4-bit NF4")
    grammar: bool = option(True, "sample workflows under the grammar, not freely")
    free_text: bool = option(False, "under the grammar, instructions are free text, not a menu")
    warm_start_steps: int = option(40, "score-blind steps on random valid workflows")
    k: int = option(8, "workflows sampled per task and iteration", low=2)
    temperature: float = option(1.0, "the generator's temperature on training tasks", high=2)
    test_temperature: float = option(0.2, "the generator's temperature on every other task", high=2)
    top_p: float = option(1.0, "the generator's nucleus", low=0.01, high=1)
    explore: float = option(0.25, "the share of the k samples that the reference model draws", high=1)
    workflow_tokens: int = option(128, "the longest workflow", low=16)
    redraws: int = option(2, "times that an invalid workflow is drawn again")
    reject_template: bool = option(False, "redraw copies of the template, as the authors' code does")

    objective: str = option("score_dpo", "what the generator learns by", choices=("score_dpo", "dpo", "sft", "ppo"))
    loss: str | None = option(None, "a pair loss of your own, as FILE.py:NAME")
    f: str | None = option(None, "your own f(s) for Score-DPO, as FILE.py:NAME")
    d: str | None = option(None, "your own pair weight d(s_w, s_l), as FILE.py:NAME")
    iterations: int = option(3, "most iterations of sample, score, train", low=1)
    patience: int = option(2, "stop after this many iterations without a better validation score", low=1)
    alpha: float = option(3.0, "the exponent of the pair weight d = (s_w - s_l)^alpha")
    use_f: bool = option(True, "scale the rewards by f(s) = s inside the loss")
    beta: float = option(0.5, "the scale of the implicit reward; PPO's KL penalty", low=1e-9)
    winner_likelihood: float = option(0.0, "the weight of the winner's cross-entropy, added to a pair loss")
    learning_rate: float = option(1e-3, "of the adapter", low=1e-12)
    epochs: int = option(3, "passes over the training groups per iteration", low=1)
    batch_size: int = option(1, "groups per update, over all processes", low=1)
    keep_history: bool = option(True, "train on every workflow scored so far, not only on the newest")
    sampled_pairs: int | None = option(None, "draw this many pairs, as the paper does; none weights all", low=1)
    lora_rank: int = option(8, "the adapter's rank", low=1)
    lora_alpha: int = option(16, "the adapter's scale", low=1)
    lora_depth: float = option(0.5, "the share of the blocks, from the top, that get an adapter", low=0.01, high=1)
    lora_targets: str = option("all-linear", "the layers that get an adapter, joined by commas")

    optimizer: str | None = option(None, "the model that edits and judges in a search; by default the executor")
    optimizer_base_url: str | None = option(None, "an OpenAI-compatible server for the optimizer")
    optimizer_extra_body: str | None = option(None, "extra_body for that server")
    optimizer_price_in: float | None = option(None, "price_in for that server")
    optimizer_price_out: float | None = option(None, "price_out for that server")
    rounds: int | None = option(10, "most rounds of a search; none means until the budget is spent", low=1)
    variance_filter: bool = option(False, "AFlow searches only on tasks whose template scores vary")
    blame: str = option("judge", "who picks the block that JudgeFlow edits", choices=("judge", "random"))

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, convert(spec, getattr(self, spec.name)))
        if self.max_dollars is not None and (self.price_in is None or self.price_out is None):
            raise ScoreFlowError("max_dollars needs price_in and price_out, in dollars per million tokens.")
        for name in ("base_url", "optimizer_base_url"):  # settings are written to the run folder
            if {"@", "?"} & set(getattr(self, name) or ""):
                raise ScoreFlowError(
                    f"{name} must look like http://localhost:8000/v1. A key belongs in OPENAI_API_KEY."
                )
        for name in ("extra_body", "optimizer_extra_body"):
            try:
                if not isinstance(json.loads(getattr(self, name) or "{}"), dict):
                    raise ValueError("it is another kind of value")
            except ValueError as error:
                raise ScoreFlowError(f"{name} must be a JSON object: {error}") from None
        if self.score_table:
            check_table(self)

    @property
    def shared_seed(self) -> int:
        """The seed of the tasks and of the executor's draws. Runs that agree on it share their calls."""
        return self.seed if self.task_seed is None else self.task_seed

    def defaults(self) -> dict[str, Any]:
        """The value that each setting would have if it had not been given."""
        plain = {spec.name: spec.default for spec in fields(self)}
        return plain | defaults_for(*(getattr(self, name) for name in DECIDING))

    @classmethod
    def create(cls, **options: Any) -> "Settings":
        """The profile's values, overridden by `options`. None leaves an option to the profile; "none" unsets it."""
        specs = {spec.name: spec for spec in fields(cls)}
        for name in options:
            if name not in specs:
                raise ScoreFlowError(f"There is no setting named '{name}'.{suggest(name, list(specs))}")
        given = {name: value for name, value in options.items() if value is not None}
        given["profile"] = given.get("profile") or os.environ.get("SCOREFLOW_PROFILE") or detect_profile()
        profile = convert(specs["profile"], given["profile"])
        chosen = {name: spec.default for name, spec in specs.items()} | PROFILES[profile] | given
        defaults = defaults_for(*(convert(specs[name], chosen[name]) for name in DECIDING))
        if given.get("executor", defaults.get("executor")) != defaults.get("executor"):
            defaults = defaults | FOR_ANY_EXECUTOR
        return cls(**defaults | given)

    def changed(self, **options: Any) -> "Settings":
        """These settings, overridden by `options` as in `create`."""
        given = {name: value for name, value in options.items() if value is not None}
        if given.get("profile", self.profile) != self.profile:
            raise ScoreFlowError(
                "A profile only chooses defaults, so it cannot change existing settings. Leave it out."
            )
        kept = asdict(self)
        if self.score_table or {"score_table", "grammar"} & given.keys():  # their defaults replace unchosen values
            defaults = self.defaults()
            deciding = set(DECIDING) - {"tasks"}
            kept = {name: value for name, value in kept.items() if name in deciding or value != defaults[name]}
        return self.create(**{name: "none" if value is None else value for name, value in kept.items()} | given)


def check_table(settings: Settings) -> None:
    for name, value in TABLE_CONDITIONS.items():
        if getattr(settings, name) != value:
            raise ScoreFlowError(f"The score table was recorded with {name} = {value}. Leave out one of the two.")
    for name, most in TABLE_SIZES.items():
        if not 0 < (getattr(settings, name) or 0) <= most:
            raise ScoreFlowError(f"With the score table, {name} is at most {most}.")


def suggest(name: str, names: list[str]) -> str:
    close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return f" Did you mean '{close[0]}'?" if close else ""


def convert(spec: Field[Any], value: Any) -> Any:
    """Check a value, after undoing what flags and papermill do to it: they pass `false` and `3` as text."""
    kind, *optional = get_args(spec.type) or (spec.type,)
    if optional and (value is None or (isinstance(value, str) and value.strip().lower() in ("none", "null", ""))):
        return None
    rule = spec.metadata
    if kind is bool:
        wanted = "true or false"
        result: Any = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}.get(
            str(value).strip().lower()
        )
    elif kind is str:
        wanted = "one of " + ", ".join(rule["choices"]) if rule["choices"] else "text"
        result = as_text(value)
        if rule["choices"] and result not in rule["choices"]:
            result = None
        if result and spec.name in ("out", "cache"):
            result = os.path.expanduser(result)
    else:
        wanted = "a whole number" if kind is int else "a number"
        wanted += f" from {rule['low']} to {rule['high']}" if rule["high"] < math.inf else f", {rule['low']} or more"
        result = as_number(value, kind, rule["low"], rule["high"])
    if result is None:
        raise ScoreFlowError(f"{spec.name} must be {wanted}, not {value!r}.")
    return result


def as_text(value: Any) -> str | None:
    if isinstance(value, dict):
        return json.dumps(value, sort_keys=True)
    parts = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(part, str | os.PathLike) for part in parts):
        return None
    return ",".join(os.fspath(part) for part in parts) or None


def as_number(value: Any, kind: type, low: float, high: float) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    if isinstance(value, bool) or not math.isfinite(number) or not low <= number <= high:
        return None
    return kind(number) if kind is float or number.is_integer() else None


def detect_profile() -> str:
    """gpu where the NVIDIA driver shows a card of 8 GB, and torch can really compute on it."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        megabytes = max(map(float, subprocess.run(query, capture_output=True, text=True, timeout=20).stdout.split()))
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return "cpu"
    return "gpu" if megabytes >= 7500 and cuda_works() else "cpu"


@cache
def cuda_works() -> bool:
    """Tried in another process, so that a run against a server still loads no torch."""
    trial = "import torch; x = torch.ones(8, 8, device='cuda'); assert (x @ x).sum().item() == 512"
    return subprocess.run([sys.executable, "-c", trial], capture_output=True).returncode == 0


def outputs_folder() -> Path:
    """outputs/, the same folder whether a lesson starts in the project's root or in notebooks/."""
    if named := os.environ.get("SCOREFLOW_OUTPUTS"):
        return Path(named)
    return Path("..", "outputs") if Path.cwd().name == "notebooks" else Path("outputs")


def reference_folder() -> Path:
    """Our recorded studies: the copy that a wheel carries, or else the checkout's outputs/reference/."""
    packaged = Path(__file__).with_name("reference")
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[1] / "outputs" / "reference"
