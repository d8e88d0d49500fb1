"""Every option, in one frozen object. A flag, a notebook parameter and an argument share one name."""

import difflib
import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import Field, InitVar, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from pydantic import TypeAdapter, ValidationError

from .errors import ScoreFlowError
from .profiles import GRANITE, MENU_OPERATORS, OBJECTIVES, PROFILES, SMALL, defaults_for, detect_profile


def option(default: Any, text: str, low: float = 0, high: float = math.inf, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, "choices": choices})


METRICS = ("number", "math", "choice", "label", "exact", "f1", "drop", "hotpotqa", "code")
DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")
# The only keys and tokens that are no secret are those of a server's cache and of a model's vocabulary.
SECRET_NAME = re.compile(
    r"(?i)(?<!cache_)keys?$|(?<!bos_|eos_|pad_|unk_)(?<!stop_)token$|secret|passw|auth$|authoriz|credential|cookie"
)
SECRET_VALUE = re.compile(r"(?:sk|pk|hf|gsk|xai)[-_][\w-]{8}|(?i:bearer) \S|AIza[\w-]{8}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A run's options. `create()` starts from a profile; the plain constructor from the values below."""

    profile: str = option("cpu", "the set of defaults; chosen from the hardware unless named", choices=tuple(PROFILES))
    seed: int = option(0, "fixes every random draw", high=2**31 - 1)
    task_seed: int | None = option(None, "fixes the tasks and the executor's draws; by default seed", high=2**31 - 1)
    out: str | None = option(None, "the run folder; by default one under outputs/, named after the settings")
    cache: str | None = option(None, "the folder of the call cache; by default outputs/cache")
    recorded: bool = option(False, "take the executor's replies from our recorded ones, where they hold the same call")
    score_table: bool = option(False, "replay scores from our recorded table, in place of running the executor")
    device: str = option("auto", "where local models run", choices=("auto", "cpu", "cuda", "mps"))
    dtype: str = option("auto", "the arithmetic of local models", choices=DTYPES)

    tasks: str = option("starter", "'starter', a benchmark's name or a file; join several with commas")
    test_tasks: str | None = option(None, "a published test split; `tasks` then gives training and validation tasks")
    question: str | None = option(None, "how a file's columns make the question, such as '{story} {ask}'")
    answer: str | None = option(None, "the column of a file that holds the answer")
    kind: str | None = option(None, "the column of a file that holds each task's kind, for the summaries")
    metric: str | None = option(None, "how a file's answers are graded; by default by their form", choices=METRICS)
    difficulty: int = option(2, "how hard the starter tasks are", low=1, high=3)
    n_train: int | None = option(96, "most training tasks; none means all", low=1)
    n_validation: int | None = option(72, "most validation tasks; none means all", low=1)
    n_test: int | None = option(312, "most test tasks; none means all", low=1)
    split: str = option("all", "the tasks that `evaluate` scores", choices=("all", "train", "validation", "test"))
    operators: str | None = option(MENU_OPERATORS, "the operators on offer, joined by commas; none means the family's")
    blocks: str = option("checks", "what may follow a workflow's first answer", choices=("plain", "checks", "all"))

    executor: str = option(GRANITE, "the model that runs the operators")
    base_url: str | None = option(None, "an OpenAI-compatible server for the executor; the key is OPENAI_API_KEY")
    quantize_executor: bool = option(False, "hold a local executor in 4-bit NF4, shared with an equal generator")
    executor_temperature: float = option(0.3, "above 0, repeats are independent samples", high=2)
    prompts: str = option("rules", "how the operators instruct the executor", choices=("examples", "rules"))
    reply_tokens: int = option(1024, "the ceiling on a reply; one that reaches it earns nothing", low=1)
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
    warm_start_steps: int = option(20, "score-blind steps on random valid workflows")
    k: int = option(8, "workflows sampled per task and iteration", low=2)
    temperature: float = option(1.0, "the generator's temperature on training tasks", high=2)
    test_temperature: float = option(0.2, "the generator's temperature on every other task", high=2)
    top_p: float = option(1.0, "the generator's nucleus", low=0.01, high=1)
    explore: float = option(0.5, "the share of the k samples that is drawn at random from the grammar", high=1)
    workflow_tokens: int = option(128, "the longest workflow", low=16)
    redraws: int = option(2, "times that an invalid workflow is drawn again")
    reject_template: bool = option(False, "redraw copies of the template, as the authors' code does")

    objective: str = option("score_dpo", f"what the generator learns by: {', '.join(OBJECTIVES)} or FILE.py:NAME")
    loss: str | None = option(None, "a pair loss of your own, as FILE.py:NAME")
    f: str | None = option(None, "your own f(s) for Score-DPO, as FILE.py:NAME")
    d: str | None = option(None, "your own pair weight d(s_w, s_l), as FILE.py:NAME")
    iterations: int = option(2, "most iterations of sample, score, train", low=1)
    patience: int = option(2, "stop after this many iterations without a better validation score", low=1)
    alpha: float = option(3.0, "the exponent of the pair weight d = (s_w - s_l)^alpha")
    use_f: bool = option(True, "scale the rewards by f(s) = s inside the loss")
    beta: float = option(0.2, "the scale of the implicit reward; PPO's KL penalty", low=1e-9)
    winner_likelihood: float = option(0.0, "the weight of the winner's cross-entropy, added to a pair loss")
    learning_rate: float = option(1e-3, "of the adapter", low=1e-12)
    epochs: int = option(2, "passes over the training groups per iteration", low=1)
    batch_size: int = option(1, "groups per update, over all processes", low=1)
    keep_history: bool = option(True, "train on every workflow scored so far, not only on the newest")
    sampled_pairs: int | None = option(None, "draw this many pairs, as the paper does; none weights all", low=1)
    lora_rank: int = option(8, "the adapter's rank", low=1)
    lora_alpha: int = option(16, "the adapter's scale", low=1)
    lora_depth: float = option(0.5, "the share of the blocks, from the top, that get an adapter", low=0.01, high=1)
    lora_targets: str = option("all-linear", "the layers that get an adapter, joined by commas")

    optimizer: str | None = option(None, "the model that edits and judges in a search; by default the executor")
    optimizer_base_url: str | None = option(None, "a server for the optimizer; the key is OPTIMIZER_API_KEY")
    optimizer_extra_body: str | None = option(None, "extra_body for that server")
    optimizer_price_in: float | None = option(None, "price_in for that server")
    optimizer_price_out: float | None = option(None, "price_out for that server")
    rounds: int | None = option(10, "most rounds of a search; none means until the budget is spent", low=1)
    variance_filter: bool = option(False, "AFlow searches only on tasks whose template scores vary")
    blame: str = option("judge", "who picks the block that JudgeFlow edits", choices=("judge", "random"))

    if TYPE_CHECKING:
        given: tuple[str, ...] = ()  # the names of those that the user chose
        stored: tuple[str, ...] = ()  # the names of those whose values come from a run folder
    else:  # these two are no options, so `fields` and `asdict` must leave them out
        given: InitVar[tuple[str, ...]] = ()
        stored: InitVar[tuple[str, ...]] = ()

    def __post_init__(self, given: tuple[str, ...] = (), stored: tuple[str, ...] = ()) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, convert(spec, getattr(self, spec.name)))
        # The constructor and `replace` name nothing, but a value that is no default was chosen all the same.
        others = [name for name, value in self.defaults().items() if getattr(self, name) != value]
        object.__setattr__(self, "given", tuple(sorted({*given, *set(others) - set(stored)})))
        object.__setattr__(self, "stored", tuple(stored))
        check(self)

    @property
    def shared_seed(self) -> int:
        """The seed of the tasks and of the executor's draws. Runs that agree on it share their calls."""
        return self.seed if self.task_seed is None else self.task_seed

    def defaults(self) -> dict[str, Any]:
        """The value that each setting would have if it had not been given."""
        return defaults_for(self.values(PLAIN), PLAIN)

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    @classmethod
    def create(cls, **options: Any) -> "Settings":
        """The profile's values, overridden by `options`. None leaves an option to the profile; "none" unsets it."""
        return resolve(read_options(options))

    def changed(self, **options: Any) -> "Settings":
        """These settings as if `options` had been given too. What was left to the defaults follows them."""
        more = read_options(options)
        if more.get("profile", self.profile) != self.profile:
            raise ScoreFlowError(
                "A profile only chooses defaults, so it cannot change existing settings. Leave it out."
            )
        given = self.values(set(self.given) - set(self.stored))
        return resolve({"profile": self.profile} | given | more, self.values(self.stored), self.given)


SPECS = {spec.name: spec for spec in fields(Settings)}
PLAIN = {name: spec.default for name, spec in SPECS.items()}


def resolve(given: Mapping[str, Any], stored: Mapping[str, Any] = {}, given_before: Iterable[str] = ()) -> Settings:
    """The one place where settings get their values: defaults | profile | what a run has stored | what was given."""
    chosen = {**stored, **given}
    if "profile" not in chosen:
        chosen["profile"] = convert(SPECS["profile"], os.environ.get("SCOREFLOW_PROFILE") or detect_profile())
    values = defaults_for(chosen, PLAIN) | chosen
    return Settings(**values, given=(*given_before, *given), stored=tuple(name for name in stored if name not in given))


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were really given, converted and checked."""
    for name in options:
        if name not in SPECS:
            raise ScoreFlowError(f"There is no setting named '{name}'.{suggest(name, list(SPECS))}")
    return {name: convert(SPECS[name], value) for name, value in options.items() if value is not None}


def check(settings: Settings) -> None:
    if settings.max_dollars is not None and (settings.price_in is None or settings.price_out is None):
        raise ScoreFlowError("max_dollars needs price_in and price_out, in dollars per million tokens.")
    if settings.objective not in OBJECTIVES and ":" not in settings.objective:
        choices = ", ".join(OBJECTIVES)
        raise ScoreFlowError(f"objective must be one of {choices}, or FILE.py:NAME, not {settings.objective!r}.")
    # Settings are written to run folders and notebooks, so they may hold no secret.
    for name, variable in (("base_url", "OPENAI_API_KEY"), ("optimizer_base_url", "OPTIMIZER_API_KEY")):
        if {"@", "?"} & set(getattr(settings, name) or ""):
            raise ScoreFlowError(f"{name} must look like http://localhost:8000/v1. A key belongs in {variable}.")
    for name, body in settings.values(("extra_body", "optimizer_extra_body")).items():
        try:
            if not isinstance(json.loads(body or "{}"), dict):
                raise ValueError("it is another kind of value")
        except ValueError as error:
            raise ScoreFlowError(f"{name} must be a JSON object: {error}") from None
        if body and json.loads(body) != without_secrets(json.loads(body)):
            raise ScoreFlowError(
                f"{name} seems to hold a secret, and settings are saved to files. Put the secret in an environment "
                'variable, and write its name in its place, such as "$MY_KEY".'
            )


def without_secrets(value: Any, name: str = "") -> Any:
    """A JSON value, with the name of an environment variable in the place of each secret."""
    if isinstance(value, dict):
        return {key: without_secrets(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_secrets(inner, name) for inner in value]
    is_secret = isinstance(value, str) and (SECRET_NAME.search(name) or SECRET_VALUE.match(value))
    return "$SERVER_SECRET" if is_secret and not re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", value) else value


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
        result: Any = parsed(bool, str(value).strip())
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
    number = None if isinstance(value, bool) else parsed(float, value)
    if number is None or not math.isfinite(number) or not low <= number <= high:
        return None
    result: float | None = parsed(kind, number)
    return result


def parsed(kind: type, value: Any) -> Any:
    try:
        return adapter(kind).validate_python(value)
    except ValidationError:
        return None


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def outputs_folder() -> Path:
    """outputs/, the same folder whether a lesson starts in the project's root or in notebooks/."""
    if named := os.environ.get("SCOREFLOW_OUTPUTS"):
        return Path(named)
    return Path("..", "outputs") if Path.cwd().name == "notebooks" else Path("outputs")


def reference_folder() -> Path:
    """Our recorded studies: the copy that a wheel carries, or else the checkout's outputs/reference/."""
    packaged = Path(__file__).with_name("reference")
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[1] / "outputs" / "reference"
