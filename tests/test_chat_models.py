"""Other families of chat models, as tiny random networks whose templates behave as theirs do."""

import pytest
import torch
from scripted import build_tiny_model
from transformers import AutoTokenizer

from scoreflow_lite import Settings, load_tasks
from scoreflow_lite.generator import Generator
from scoreflow_lite.models.decoding import Job, decode
from scoreflow_lite.workflows.operators import operators_for

END = "<jupyter_output>"  # a special token of the tiny models' tokenizer that is not its eos_token
TURNS = "{% for m in messages %}{{ m.role }}\n{{ m.content }}" + END + "\n{% endfor %}"
TURNS += "{% if add_generation_prompt %}assistant\n{% else %}{{ eos_token }}{% endif %}"
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
FAMILIES = {
    "gemma2": (NO_SYSTEM + TURNS, {"sliding_window": 1024, "head_dim": 16}),
    "gemma3_text": (TURNS, {"sliding_window": 512, "head_dim": 16}),
    "phi3": (TURNS, {"sliding_window": 2047}),
    "mistral": (TURNS, {"sliding_window": 1024}),
    "llama": ("Today Date: {{ strftime_now('%d %b %Y') }}\n" + TURNS, {}),
}
TASK = load_tasks("starter")[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_writes_valid_workflows_and_decodes_in_batches(family, tmp_path):
    template, changes = FAMILIES[family]
    tokenizer = AutoTokenizer.from_pretrained(build_tiny_model(family, tmp_path, **changes))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(tmp_path)
    settings = Settings(generator=str(tmp_path), device="cpu", dtype="float32", quantize=False)
    generator = Generator(settings, operators_for("code"))
    model, prompt = generator.model, generator.prompt(TASK)
    assert "Operators:" in model.text(prompt) and ("01 Jan 2025" in model.text(prompt)) == (family == "llama")

    drafts = generator.sample([TASK], 2, workflow_tokens=200)
    assert [(draft.fault, draft.ids[-1]) for draft in drafts] == [(None, tokenizer.convert_tokens_to_ids(END))] * 2

    jobs = [Job(prompt[:length], 4) for length in (20, 33)]
    alone = [
        model.network.generate(input_ids=torch.tensor([job.prompt]), max_new_tokens=4, do_sample=False) for job in jobs
    ]
    assert {row.index: row.ids for row in decode(model, jobs)} == {
        i: ids[0, -4:].tolist() for i, ids in enumerate(alone)
    }
    assert model.packs_up_to(400) == (family != "gemma2")  # its capped attention takes no shared mask
    assert model.packs_up_to(3000) == (family == "llama")
