"""Every option, in one frozen object. A flag, a notebook parameter and an argument share one name."""

import difflib
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import InitVar, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter, ValidationError

from .errors import ScoreFlowError
from .profiles import GRANITE, MENU_OPERATORS, OBJECTIVES, PROFILES, SMALL, defaults_for, detect_profile


def option(default: Any, text: str, low: float = 0, high: float | None = None, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"help": text, "low": low, "high": high, "choices": choices})


Text = Annotated[str, Field(min_length=1)]
METRICS = ("number", "math", "choice", "label", "exact", "f1", "drop", "hotpotqa", "code")
DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")
# The only keys and tokens that are no secret are those of a server's cache and of a model's vocabulary.
SECRET_NAME = re.compile(
    r"(?i)(?<!cache_)keys?$|(?<!bos_|eos_|pad_|unk_)(?<!stop_)token$|secret|passw|auth$|authoriz|credential|cookie"
)
SECRET_VALUE = re.compile(r"(?:sk|pk|hf|gsk|xai)[-_][\w-]{8}|(?i:bearer) \S|AIza[\w-]{8}")


@dataclass(frozen=True, init=False)
class Settings:
    """A run's options: what you give, or else the profile's value, or else the one below."""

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
    operators: str | None = option(MENU_OPERATORS, "ours or FILE.py:NAME, joined by commas; none means the family's")
    instruction: tuple[str, ...] = option((), "an instruction of your own, which joins the menu; may be repeated")
    workflows: tuple[str, ...] = option((), "a .py file whose functions become candidate workflows")
    grader: str | None = option(None, "a grader of your own, as FILE.py:NAME")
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

    if not TYPE_CHECKING:  # `replace` hands these on, while `fields` and `asdict` leave them out
        given: InitVar[frozenset[str]] = frozenset()
        stored: InitVar[frozenset[str]] = frozenset()

    def __init__(self, *, given: Collection[str] | None = None, stored: Collection[str] = (), **options: Any) -> None:
        """None leaves an option to the profile, and "none" unsets it. `given` and `stored` are for making copies."""
        chosen = read_options(options) if given is None else {name: convert(name, options[name]) for name in options}
        profile = chosen.get("profile") or os.environ.get("SCOREFLOW_PROFILE") or detect_profile(chosen.get("device"))
        defaults = defaults_for(chosen | {"profile": convert("profile", profile)}, PLAIN)
        vars(self).update(defaults | chosen)
        replaced = {name for name in chosen if chosen[name] != defaults[name] and name not in stored}
        self.given: frozenset[str]  # the names that the user chose; a size among them is exact
        self.stored: frozenset[str]  # those whose values come from a run folder; such an address gets no secret
        vars(self).update(given=frozenset(chosen if given is None else {*given, *replaced}), stored=frozenset(stored))
        check(self)

    @classmethod
    def create(cls, **options: Any) -> "Settings":
        return cls(given=None, stored=(), **options)

    def changed(self, **options: Any) -> "Settings":
        """These settings as if `options` had been given too. What was left to the defaults follows them."""
        more = read_options(options)
        if self.stored and more.get("profile", self.profile) != self.profile:
            raise ScoreFlowError("A profile only chooses defaults, so it cannot change a run's settings. Leave it out.")
        chosen = self.values(self.given | self.stored) | more
        return Settings(given=self.given | set(more), stored=self.stored - set(more), **chosen)

    @property
    def shared_seed(self) -> int:
        """The seed of the tasks and of the executor's draws. Runs that agree on it share their calls."""
        return self.seed if self.task_seed is None else self.task_seed

    def defaults(self) -> dict[str, Any]:
        """The value that each setting would have if it had not been given."""
        return defaults_for(self.values(PLAIN), PLAIN)

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


SPECS = {spec.name: spec for spec in fields(Settings)}
PLAIN = {name: spec.default for name, spec in SPECS.items()}


def read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were really given, converted and checked."""
    for name in options.keys() - SPECS.keys():
        raise ScoreFlowError(f"There is no setting named '{name}'.{suggest(name, list(SPECS))}")
    return {name: convert(name, value) for name, value in options.items() if value is not None}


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
            TypeAdapter(dict).validate_json(body or "{}")
        except ValidationError as error:
            raise ScoreFlowError(f"{name} must be a JSON object: {error.errors()[0]['msg']}") from None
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


def convert(name: str, given: Any) -> Any:
    """Check a value, after undoing what flags and papermill do to it: they pass `false` and `3` as text."""
    adapter, wanted = rule_for(name)
    if SPECS[name].default == ():  # a list, in which a comma separates nothing
        texts = given if isinstance(given, list | tuple) else [] if given == "none" else [given]
        if not all(isinstance(text, str | os.PathLike) and str(text).strip() for text in texts):
            raise ScoreFlowError(f"{name} must be text that is not blank, or a list of such, not {given!r}.")
        return tuple(dict.fromkeys(str(text).strip() for text in texts))
    if get_args(SPECS[name].type) and str(given).strip().lower() in ("none", "null", ""):
        return None
    value = None if isinstance(given, bool) and wanted != "true or false" else given  # or else True would pass for 1
    if isinstance(given, dict):
        value = json.dumps(given, sort_keys=True)
    elif isinstance(given, list | tuple | os.PathLike) and wanted == "text":
        value = ",".join(map(str, [given] if isinstance(given, os.PathLike) else given))
    try:
        value = adapter.validate_python(value)
    except ValidationError:
        raise ScoreFlowError(f"{name} must be {wanted}, not {given!r}.") from None
    return os.path.expanduser(value) if name in ("out", "cache") else value


@cache
def rule_for(name: str) -> tuple[TypeAdapter[Any], str]:
    """What checks a setting, and the same in words."""
    kind = (*get_args(SPECS[name].type), SPECS[name].type)[0]
    low, high, choices = (SPECS[name].metadata[part] for part in ("low", "high", "choices"))
    if choices:
        return TypeAdapter(Literal[choices]), f"one of {', '.join(choices)}"  # type: ignore[arg-type]
    if kind not in (int, float):
        return TypeAdapter(bool if kind is bool else Text), "true or false" if kind is bool else "text"
    bounds = f" from {low} to {high}" if high else f", {low} or more"
    number = Annotated[kind, Field(ge=low, le=high or sys.maxsize)]  # type: ignore[valid-type]
    return TypeAdapter(number), ("a whole number" if kind is int else "a number") + bounds


def outputs_folder() -> Path:
    """outputs/, the same folder whether a lesson starts in the project's root or in notebooks/."""
    if named := os.environ.get("SCOREFLOW_OUTPUTS"):
        return Path(os.path.expanduser(named))
    return Path("..", "outputs") if Path.cwd().name == "notebooks" else Path("outputs")


def reference_folder() -> Path:
    """Our recorded studies: the copy that a wheel carries, or else the checkout's outputs/reference/."""
    packaged = Path(__file__).with_name("reference")
    return packaged if packaged.is_dir() else Path(__file__).resolve().parents[1] / "outputs" / "reference"
