"""Right and wrong answers to the exercises on QLoRA."""

from functools import partial
from random import Random

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from scoreflow_lite import score_dpo_loss

LINEAR = "q_proj k_proj v_proj o_proj gate_proj up_proj down_proj".split()


def load(name, rank, lora_alpha, top_blocks, device, dtype, bits=(), lora=(), quantize=True, by_name=False):
    bits = dict(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype) | dict(bits)
    options = {"quantization_config": BitsAndBytesConfig(**bits)} if quantize else {}
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=device, **options)
    top = list(range(model.config.num_hidden_layers))[-top_blocks:]
    where = dict(target_modules=LINEAR, layers_to_transform=top)
    if by_name:
        where = dict(target_modules=rf".*\.({'|'.join(map(str, top))})\..*_proj")
    return get_peft_model(model, LoraConfig(**dict(r=rank, lora_alpha=lora_alpha) | where | dict(lora)))


def swapping(network, reference, dataset, log_probs, keep=torch.clone, gradient=False):
    current = {name: keep(weight) for name, weight in get_peft_model_state_dict(network).items()}
    set_peft_model_state_dict(network, reference)
    with torch.set_grad_enabled(gradient):
        found = list(map(log_probs, dataset))
    set_peft_model_state_dict(network, current)
    return found


@torch.no_grad()
def without_adapter(network, reference, dataset, log_probs):
    with network.disable_adapter():
        return list(map(log_probs, dataset))


def train(network, dataset, references, log_probs, pair_loss, settings, flaw="", scale=1):
    adapter = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(adapter, weight_decay=0.01 if flaw == "decay" else 0)
    rng, log, steps = Random(7), [], settings.epochs * len(dataset)
    for _ in range(settings.epochs):
        places = list(range(len(dataset)))
        if flaw == "new optimizers":
            optimizer = torch.optim.AdamW(adapter, weight_decay=0)
        if flaw != "no shuffle":
            rng.shuffle(places)
        for place in places:
            entry, term = dataset[place], 0
            r = (1 if flaw == "no beta" else settings.beta) * (log_probs(entry) - references[place])
            s, loss = torch.tensor(entry["scores"]), score_dpo_loss if flaw == "own loss" else pair_loss
            for (w, lo), weight in zip(entry["pairs"], entry["weights"]):
                term += (1 if flaw == "no weights" else weight) * loss(r[w], r[lo], s[w], s[lo])
            (scale * term).backward()
            if flaw == "clipping":
                torch.nn.utils.clip_grad_norm_(adapter, 0.01)
            left = 1 if flaw == "constant rate" else 1 - len(log) / steps
            optimizer.param_groups[0]["lr"] = settings.learning_rate * left
            if flaw != "no step":
                optimizer.step()
            if flaw != "no zeroing":
                optimizer.zero_grad()
            log.append((place, term.detach() if flaw == "logs tensors" else term.item()))
    return log


def imitate(weights, entries, log_probs, learning_rate, reduce=torch.mean, make=torch.optim.Adam, zeroing=True):
    optimizer, losses = make(weights, learning_rate), []
    for entry in entries:
        loss = reduce(-log_probs(entry))
        loss.backward()
        optimizer.step()
        if zeroing:
            optimizer.zero_grad()
        losses.append(loss.item())
    return losses


FLAWS = "decay,no shuffle,no beta,own loss,no weights,constant rate,no step,no zeroing,logs tensors".split(",")
FLAWS += ["clipping", "new optimizers"]
ANSWERS = {
    "lora_forward": {
        "right": [
            lambda x, frozen, A, B, alpha: frozen(x) + x @ (B @ A).T * alpha / A.shape[0],
            lambda x, frozen, A, B, alpha: torch.stack([frozen(row) + alpha / len(A) * B @ (A @ row) for row in x]),
        ],
        "wrong": [
            lambda x, frozen, A, B, alpha: frozen(x) + x @ A.T @ B.T,
            lambda x, frozen, A, B, alpha: frozen(x) + alpha * x @ A.T @ B.T,
            lambda x, frozen, A, B, alpha: alpha / len(A) * x @ A.T @ B.T,
            lambda x, frozen, A, B, alpha: frozen(x).detach() + alpha / len(A) * x @ A.T @ B.T,
        ],
    },
    "imitate": {
        "right": [imitate, partial(imitate, make=partial(torch.optim.AdamW, weight_decay=0))],
        "wrong": [
            partial(imitate, reduce=torch.sum),
            partial(imitate, make=torch.optim.AdamW),
            partial(imitate, make=torch.optim.SGD),
            partial(imitate, zeroing=False),
        ],
    },
    "load_qlora": {
        "right": [load, partial(load, by_name=True)],
        "wrong": [
            partial(load, quantize=False),
            partial(load, bits={"bnb_4bit_quant_type": "fp4"}),
            partial(load, bits={"bnb_4bit_compute_dtype": None}),
            partial(load, lora={"layers_to_transform": [0, 1]}),
            partial(load, lora={"target_modules": ["q_proj", "v_proj"]}),
            partial(load, lora={"lora_alpha": 8}),
            partial(load, lora={"lora_dropout": 0.05}),
            partial(load, lora={"modules_to_save": ["lm_head"]}),
        ],
    },
    "reference_pass": {
        "right": [swapping, lambda *arguments: [each.detach() for each in swapping(*arguments, gradient=True)]],
        "wrong": [
            partial(swapping, keep=torch.detach),
            partial(swapping, gradient=True),
            without_adapter,
            lambda network, reference, dataset, log_probs: [log_probs(entry).detach() for entry in dataset],
        ],
    },
    "train_adapter": {
        "right": [train, partial(train, scale=4)],
        "wrong": [partial(train, flaw=flaw) for flaw in FLAWS],
    },
}
