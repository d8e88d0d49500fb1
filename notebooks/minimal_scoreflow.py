"""All of ScoreFlow in one file of plain transformers and peft. It trains a real model, in a few minutes on a CPU.

    python notebooks/minimal_scoreflow.py

From scoreflow_lite it takes only the score table: tasks, a menu of workflows, and each workflow's recorded score on
each task. To run on an executor of your own, replace `Task.scores` by a function that runs a workflow and grades it.

Departures from the paper, as in the course: the generator chooses from the menu, it gets a warm start, half of the
samples are random, it trains on all samples so far, and pairs are weighted by d instead of drawn.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import permutations
from statistics import fmean
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor
from torch.nn.functional import logsigmoid
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, get_linear_schedule_with_warmup

from scoreflow_lite.course import table_scores

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
N_TRAIN, N_VALIDATION, N_TEST = 96, 48, 96  # of the table's 96, 72 and 312
MOST_LINES = 3  # that leaves a chain of thought, a direct answer and a program; 7 gives all 21 workflows, more slowly
ITERATIONS, EPOCHS, WARM_START_STEPS = 1, 3, 12
K, RANDOM_SAMPLES = 8, 4
ALPHA, BETA, LEARNING_RATE = 3, 0.2, 1e-3
LINEAR_LAYERS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


@dataclass
class Task:
    problem: str
    kind: str  # only for the report: the generator never sees it
    scores: list[float]  # for each workflow of the menu
    samples: list[int] = field(default_factory=list)  # the workflows drawn so far, by their place in the menu
    reference: Tensor | None = None  # log pi_ref of each workflow


def load_tasks(split: str, n: int) -> tuple[list[Task], list[str]]:
    rows = [[cell for cell in row if cell.workflow.count("\n") < MOST_LINES] for row in table_scores(split)[:n]]
    tasks = [Task(row[0].task.problem, row[0].task.kind, [cell.score for cell in row]) for row in rows]
    return tasks, [cell.workflow for cell in rows[0]]


class Generator:
    """A 4-bit model with a LoRA adapter on its upper half, which writes one of the menu's workflows."""

    def __init__(self, name: str, menu: list[str]) -> None:
        nf4 = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.float32)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        model = AutoModelForCausalLM.from_pretrained(name, quantization_config=nf4, dtype="float32", device_map=device)
        blocks = model.config.num_hidden_layers
        upper_half = list(range(blocks // 2, blocks))
        lora = LoraConfig(r=8, lora_alpha=16, target_modules=LINEAR_LAYERS, layers_to_transform=upper_half)
        # It stays in training mode. In eval mode bitsandbytes repacks weights on some CPUs, and spoils their gradients.
        self.network = get_peft_model(model, lora).train()
        self.tokenizer = AutoTokenizer.from_pretrained(name)

        # The grammar: which tokens may follow each beginning of a workflow. Where several may, the model chooses.
        self.menu = [
            (*self.tokenizer.encode(text, add_special_tokens=False), self.tokenizer.eos_token_id) for text in menu
        ]
        self.follow: dict[tuple[int, ...], set[int]] = {}
        for ids in self.menu:
            for place, token in enumerate(ids):
                self.follow.setdefault(ids[:place], set()).add(token)
        self.choices = {start: sorted(tokens) for start, tokens in self.follow.items() if len(tokens) > 1}
        self.nodes = sorted({start[: place + 1] for start in self.choices for place in range(len(start))})
        self.sees = torch.tensor([[node[: len(other)] == other for other in self.nodes] for node in self.nodes])

    def prompt(self, task: Task) -> list[int]:
        turns = [
            {"role": "system", "content": "Write a workflow for the task."},
            {"role": "user", "content": task.problem},
        ]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]

    def log_probs(self, task: Task) -> Tensor:
        """(menu,) log pi(workflow | task). One pass reads the prompt, and behind it the whole menu as a tree."""
        prompt, device = self.prompt(task), self.network.device
        n = len(prompt)
        ids = prompt + [node[-1] for node in self.nodes]
        positions = list(range(n)) + [n + len(node) - 1 for node in self.nodes]
        mask = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
        mask[n:, n:] = self.sees  # a token of the tree sees the prompt and its own beginning, but no other branch
        logits = self.network(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask[None, None].to(device),
            logits_to_keep=torch.tensor([n + self.nodes.index(start) for start in self.choices], device=device),
            use_cache=False,
        ).logits[0]
        chosen = {}  # for each beginning that ends in a choice, the log-probability of that choice
        for row, (start, tokens) in zip(logits.cpu(), self.choices.items()):
            for token, log_prob in zip(tokens, row[tokens].log_softmax(-1)):
                chosen[(*start, token)] = log_prob
        return torch.stack([sum(chosen.get(ids[: place + 1], 0) for place in range(len(ids))) for ids in self.menu])

    def write(self, task: Task) -> str:
        """A workflow, generated token by token. Each is the likeliest of those that the grammar allows."""
        prompt = self.prompt(task)
        ids = self.network.generate(
            torch.tensor([prompt], device=self.network.device),
            prefix_allowed_tokens_fn=lambda _, ids: sorted(self.follow[tuple(ids[len(prompt) :].tolist())]),
            max_new_tokens=max(map(len, self.menu)),
            eos_token_id=self.tokenizer.eos_token_id,
            do_sample=False,
        )
        return self.tokenizer.decode(ids[0, len(prompt) :], skip_special_tokens=True)

    def adapter(self) -> dict[str, Tensor]:
        return {name: weight.clone() for name, weight in get_peft_model_state_dict(self.network).items()}


def descend(weights: list[Tensor], loss_of: Any, steps: list[Task], learning_rate: float) -> list[float]:
    """One update for each task of `steps`. Returns the losses.

    Adam's first steps move every weight by the full rate, on the word of one task. So the rate rises, then falls to 0.
    """
    optimizer = torch.optim.AdamW(weights, lr=learning_rate, weight_decay=0)
    schedule = get_linear_schedule_with_warmup(optimizer, len(steps) // 10, len(steps))
    losses = []
    for task in steps:
        loss = loss_of(task)
        optimizer.zero_grad()
        loss.backward(inputs=weights)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def warm_start(generator: Generator, tasks: list[Task]) -> None:
    """Spread the probability over the whole menu, so that samples differ. It sees no score.

    Only the top sixth of the blocks trains, since a lesson in ignoring the task should not go deep.
    """
    blocks = generator.network.get_decoder().layers
    top = [weight for weight in blocks[len(blocks) * 5 // 6 :].parameters() if weight.requires_grad]
    descend(top, lambda task: -generator.log_probs(task).mean(), tasks[:WARM_START_STEPS], learning_rate=2e-3)


@torch.no_grad()
def sample(generator: Generator, task: Task) -> None:
    """Draw K workflows. The first time, the generator still is the reference, so this is the reference pass too."""
    log_probs = generator.log_probs(task)
    if task.reference is None:
        task.reference = log_probs
    menu = range(len(log_probs))
    task.samples += random.choices(menu, log_probs.exp().tolist(), k=K - RANDOM_SAMPLES)
    task.samples += random.choices(menu, k=RANDOM_SAMPLES)


def pairs_of(task: Task) -> list[tuple[int, int, float]]:
    """(winner, loser, d) for every two samples with unequal scores."""
    s = task.scores
    return [(w, lo, (s[w] - s[lo]) ** ALPHA) for w, lo in permutations(task.samples, 2) if s[w] > s[lo] + 1e-9]


def score_dpo_loss(generator: Generator, task: Task) -> Tensor:
    """The sum over the task's pairs of d * -log sigmoid(s_w * r_w - (1 - s_l) * r_l)."""
    r = BETA * (generator.log_probs(task) - task.reference)
    s = torch.tensor(task.scores)
    won, lost, d = map(torch.tensor, zip(*pairs_of(task)))
    return d @ -logsigmoid(s[won] * r[won] - (1 - s[lost]) * r[lost])


def train(generator: Generator, tasks: list[Task]) -> None:
    paired = [task for task in tasks if pairs_of(task)]
    if not paired:
        return
    mean_weight = fmean(sum(d for _, _, d in pairs_of(task)) for task in paired)
    adapter = [weight for weight in generator.network.parameters() if weight.requires_grad]
    steps = [task for _ in range(EPOCHS) for task in random.sample(paired, len(paired))]
    losses = descend(adapter, lambda task: score_dpo_loss(generator, task) / mean_weight, steps, LEARNING_RATE)
    print(f"  {len(paired)} tasks give pairs. The loss in the last epoch: {fmean(losses[-len(paired) :]):.3f}")


@torch.no_grad()
def evaluate(generator: Generator, tasks: list[Task]) -> tuple[float, list[int]]:
    """The mean score when each task gets its likeliest workflow, and those workflows."""
    written = [int(generator.log_probs(task).argmax()) for task in tasks]
    return fmean(task.scores[workflow] for task, workflow in zip(tasks, written)), written


def scoreflow(generator: Generator, tasks: list[Task], validation: list[Task]) -> None:
    """Algorithm 1. It stops when the validation score does not rise, and keeps the best adapter."""
    best_score, best_adapter = evaluate(generator, validation)[0], generator.adapter()
    print(f"Before training: validation {best_score:.3f}")
    for iteration in range(1, ITERATIONS + 1):
        for task in tasks:
            sample(generator, task)
        train(generator, tasks)
        score = evaluate(generator, validation)[0]
        print(f"Iteration {iteration}: validation {score:.3f}")
        if score <= best_score:
            break
        best_score, best_adapter = score, generator.adapter()
    set_peft_model_state_dict(generator.network, best_adapter)


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    tasks, menu = load_tasks("train", N_TRAIN)
    generator = Generator(MODEL, menu)
    warm_start(generator, tasks)
    scoreflow(generator, tasks, load_tasks("validation", N_VALIDATION)[0])

    test, _ = load_tasks("test", N_TEST)
    score, written = evaluate(generator, test)
    fixed = max(range(len(menu)), key=lambda workflow: sum(task.scores[workflow] for task in tasks))
    print(f"\nOn {len(test)} test tasks, too few to tell close scores apart, the generator scores {score:.3f}.")
    print(f"The best single workflow of the training tasks scores {fmean(task.scores[fixed] for task in test):.3f}.\n")
    for kind in dict.fromkeys(task.kind for task in test):
        first_lines = Counter(menu[each].splitlines()[1] for task, each in zip(test, written) if task.kind == kind)
        [(line, count)] = first_lines.most_common(1)
        print(f"{kind:>10}: {count} of {first_lines.total()} open with {line.strip()}")
    print(f"\n{test[0].problem}\n{generator.write(test[0])}")


if __name__ == "__main__":
    main()


# It printed this in float32 on a CPU. Another processor rounds differently, and so gives other numbers.
#
# Before training: validation 0.639
#   81 tasks give pairs. The loss in the last epoch: 0.062
# Iteration 1: validation 0.833
#
# On 96 test tasks, too few to tell close scores apart, the generator scores 0.781.
# The best single workflow of the training tasks scores 0.581.
#
# arithmetic: 10 of 12 open with answer = programmer()
#    reading: 12 of 12 open with answer = custom("Give only the answer.")
#  functions: 12 of 12 open with answer = custom("Think step by step.")
#    records: 12 of 12 open with answer = custom("Give only the answer.")
#    letters: 12 of 12 open with answer = programmer()
#     shares: 12 of 12 open with answer = custom("Think step by step.")
#    puzzles: 8 of 12 open with answer = custom("Think step by step.")
# categories: 9 of 12 open with answer = custom("Think step by step.")
#
# A hall has 692 rows of 26 seats. How many seats does it have?
# def workflow():
#     answer = programmer()
#     return answer
