"""The paper's six benchmarks, in their publishers' layouts, AFlow's and the Hugging Face hub's."""

import ast
import hashlib
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import ScoreFlowError
from ..grading.answers import last_boxed
from ..grading.numbers import as_number
from ..grading.overlap import SPAN_SEPARATOR
from .rows import TRUTH, SourceRow
from .task import Task

Reader = Callable[[SourceRow], Iterator[Task]]
BESIDE_A_QUESTION = ("context", "passage", "body", "story", "input", "instruction", "choices", "options")
# In these problems an example contradicts the graded tests, so it would steer a repair towards a wrong solution.
WRONG_EXAMPLES = {"HumanEval/47", "HumanEval/116", "HumanEval/130", "HumanEval/148"}
GIVES = r"\s*(?:# *)?(?:=+>|-+>|➞|==?|should return|returns?:?|\n)\s*"


@dataclass(frozen=True)
class Benchmark:
    """Where a benchmark lies on the hub, and which part of it the paper uses."""

    repository: str
    configs: tuple[str | None, ...] = (None,)
    splits: tuple[str, ...] = ("test",)
    level: str | None = None  # keep only problems of this level
    sample: int | None = None  # keep only this many, the same ones in every run


MATH_SUBJECTS = ("counting_and_probability", "number_theory", "prealgebra", "precalculus")
BENCHMARKS = {
    "gsm8k": Benchmark("openai/gsm8k", ("main",)),
    "math": Benchmark("EleutherAI/hendrycks_math", MATH_SUBJECTS, level="Level 5"),
    "humaneval": Benchmark("openai/openai_humaneval"),
    "mbpp": Benchmark("google-research-datasets/mbpp", ("sanitized",), ("prompt", "test", "validation", "train")),
    "drop": Benchmark("EleutherAI/drop", splits=("validation",), sample=1000),
    "hotpotqa": Benchmark("hotpotqa/hotpot_qa", ("distractor",), ("validation",), sample=1000),
}


def hub_rows(name: str, whole: bool = False) -> list[SourceRow]:
    benchmark = BENCHMARKS[name]
    records = [record for config in benchmark.configs for record in download(name, config)]
    rows = [
        SourceRow.of(f"{benchmark.repository}, row {number}", record.items())
        for number, record in enumerate(records, 1)
        if benchmark.level is None or record.get("level") == benchmark.level
    ]
    return rows if whole or not benchmark.sample else random.Random(0).sample(rows, min(benchmark.sample, len(rows)))


def download(name: str, config: str | None) -> list[dict[str, Any]]:
    import datasets

    benchmark = BENCHMARKS[name]
    try:
        splits = datasets.load_dataset(benchmark.repository, config)
    except Exception as error:  # datasets raises a different type for each way in which the hub can fail
        raise ScoreFlowError(
            f"Could not get {name} ({benchmark.repository}) from the Hugging Face hub or its cache: {error}\n"
            "Check the connection, or give the path of your own copy, or use 'starter', which needs no download."
        ) from None
    return [record for split in benchmark.splits if split in splits for record in splits[split]]


def recognize(row: SourceRow) -> Reader | None:
    """The benchmark that a file's first row belongs to, if any."""
    if row.has("prompt", "entry_point", "canonical_solution", "test"):
        return humaneval
    if row.has("code", "test_list"):
        return mbpp
    answer, context = row.fields.peek("answer"), row.fields.peek("context")
    has_spans = row.has("passage", "question") and isinstance(answer, dict) and "spans" in answer
    is_drop = row.has("passage", "qa_pairs") or row.has("passage", "answers_spans") or row.has("context", "ref_text")
    if is_drop or has_spans:
        return drop
    has_articles = isinstance(context, list) and context and isinstance(context[0], list)
    if row.has("question", "answer") and (has_articles or (isinstance(context, dict) and "sentences" in context)):
        return hotpotqa
    if row.has("problem") and re.search(r"\\(?:boxed|fbox)", str(row.fields.get("solution"))):
        return math
    _, mark, last = str(answer).rpartition("####")
    is_log = any(map(TRUTH.fullmatch, row.fields))  # then `answer` may be what a model said
    is_plain = row.has("question") and not is_log and not any(map(row.has, BESIDE_A_QUESTION))
    return gsm8k if is_plain and (mark or row.has("cot")) and as_number(last) is not None else None


def digest(text: str) -> str:
    """A name for a text that is the same in every file and layout."""
    return hashlib.sha256("".join(text.split()).encode("utf-8", "replace")).hexdigest()[:12]


def gsm8k(row: SourceRow) -> Iterator[Task]:
    problem, answer = row.text("question"), row.text("answer").rpartition("####")[2].strip()
    if as_number(answer) is None:
        raise row.error("a GSM8K answer must be a number, or end in '#### ' and a number.")
    yield Task(f"gsm8k/{digest(problem)}", "math", problem, answer.replace(",", ""), kind="gsm8k", metric="number")


def math(row: SourceRow) -> Iterator[Task]:
    problem, answer = row.text("problem"), row.text("answer") or last_boxed(row.text("solution"))
    if not answer:
        raise row.error("a MATH solution must hold its answer in \\boxed{...}.")
    yield Task(f"math/{digest(problem)}", "math", problem, answer, kind="math", metric="math")


def humaneval(row: SourceRow) -> Iterator[Task]:
    prompt, name = row.fields["prompt"], row.text("entry_point")
    task_id = row.text("task_id") or f"HumanEval/{digest(prompt)}"
    yield Task(
        id=task_id,
        family="code",
        problem=prompt.strip("\n"),
        answer=prompt + row.fields["canonical_solution"],
        kind="humaneval",
        entry_point=name,
        setup=prompt,
        public_tests=docstring_tests(task_id, prompt, name),
        hidden_tests=f"{row.fields['test']}\ncheck({name})",
    )


def docstring_tests(task_id: str, prompt: str, name: str) -> tuple[str, ...]:
    """An assertion for each example such as `f(2) => 4` or a doctest, where both sides are plain values."""
    if task_id in WRONG_EXAMPLES:
        return ()
    tests = []
    for arguments, result in re.findall(rf"(?<!def )\b{re.escape(name)} ?\((.*?)\){GIVES}(.+)", prompt):
        result = re.sub(r"\b(true|false)\b", lambda word: word[0].title(), result.strip().removesuffix("."))
        try:
            ast.literal_eval(f"[{arguments}]")
            tests.append(f"assert {name}({arguments}) == {ast.literal_eval(result)!r}")
        except (ValueError, SyntaxError, TypeError):
            continue
    return tuple(dict.fromkeys(tests))


def mbpp(row: SourceRow) -> Iterator[Task]:
    code, tests, prompt = row.fields["code"], row.fields["test_list"], row.text("prompt", "text")
    if not prompt or not isinstance(tests, list) or not tests:
        raise row.error("an MBPP problem needs a 'prompt', and a 'test_list' that is a list of assertions.")
    called = [name for name in re.findall(r"^def (\w+)", code, re.M) if re.search(rf"\b{name} *\(", tests[0])]
    fixture = row.text("test_setup_code")  # it may use the solution's classes, so it belongs with the tests
    public = f"{fixture}\n{tests[0]}".strip()
    yield Task(
        id=f"mbpp/{row.text('task_id') or digest(prompt)}",
        family="code",
        problem=f"{prompt}\n\nYour code should pass this test:\n{public}",
        answer=code,
        kind="mbpp",
        entry_point=row.text("entry_point") or "".join(called[-1:]),
        setup="\n".join(row.fields.get("test_imports") or []),
        public_tests=(public,),
        hidden_tests="\n".join([fixture, *tests]).strip(),
    )


def hotpotqa(row: SourceRow) -> Iterator[Task]:
    context = row.fields["context"]
    articles = zip(context["title"], context["sentences"], strict=True) if isinstance(context, dict) else context
    passage = "\n".join(f"{title}: {''.join(sentences).strip()}" for title, sentences in articles)
    problem = f"Context:\n{passage}\nQuestion: {row.fields['question'].strip()}"
    task_id = f"hotpotqa/{row.text('id') or digest(problem)}"
    yield Task(task_id, "qa", problem, row.text("answer"), kind="hotpotqa", metric="hotpotqa")


def drop(row: SourceRow) -> Iterator[Task]:
    if row.has("qa_pairs"):
        for pair in row.fields["qa_pairs"]:
            answers = [drop_spans(answer) for answer in [pair["answer"], *pair.get("validated_answers", [])]]
            yield from drop_task(row.text("passage"), pair["question"], answers)
    elif row.has("answers_spans"):
        spans, types = row.fields["answers_spans"]["spans"], row.fields["answers_spans"]["types"]
        if len({span for span, kind in zip(spans, types, strict=True) if kind == "span"}) > 1:
            raise row.error("'answers_spans' does not say whether its spans are one answer or several. Use drop.")
        yield from drop_task(row.text("passage"), row.text("question"), [[span] for span in spans])
    elif not row.has("ref_text"):
        others = row.fields.get("validated_answers") or []
        if isinstance(others, dict):  # the hub stores a list of objects as an object of lists
            others = [dict(zip(others, values)) for values in zip(*others.values(), strict=True)]
        answers = [drop_spans(answer) for answer in [row.fields["answer"], *others]]
        yield from drop_task(row.text("passage"), row.text("question"), answers)
    else:
        passage, question = row.text("context").removeprefix("Passage:").removesuffix("Answer:").rsplit("Question:", 1)
        yield from drop_task(passage, question, [[answer] for answer in row.text("ref_text").split("|")])


def drop_spans(answer: dict[str, Any]) -> list[str]:
    date = " ".join(answer.get("date", {}).get(part, "") for part in ("day", "month", "year"))
    return [answer["number"]] if answer.get("number") else answer.get("spans") or [date]


def drop_task(passage: str, question: str, answers: list[list[str]]) -> Iterator[Task]:
    """The task, unless the annotators left it without an answer, as they did a few."""
    joined = (SPAN_SEPARATOR.join(" ".join(span.replace("; ", " ").split()) for span in spans) for spans in answers)
    if texts := list(dict.fromkeys(filter(None, joined))):
        problem = f"Passage: {passage.strip()}\nQuestion: {question.strip()}"
        group = f"drop/{digest(passage)}"
        yield Task(f"drop/{digest(problem)}", "qa", problem, texts[0], group, "drop", "drop", tuple(texts[1:]))
