"""Removing a model's thinking and its control tokens, so that neither is taken for the answer."""

import re

TAG = "think|thinking|thoughts?|reasoning|scratchpad"
# A real block opens a line and is closed. `d[thought]` in code and a heading such as `[Reasoning]` are neither.
CLOSED = re.compile(rf"(?ims)^[ \t]*(?:[<\[]({TAG})[>\]].*?[<\[]/\1[>\]][ \t]*)+")
LEFT_OPEN = re.compile(r"(?ms)^[ \t]*(?:(?i:<think(?:ing)?>)|\[THINK\]).*")
# A chat template may have opened the block already, so that the reply holds only its end.
ONLY_THE_END = re.compile(rf"""(?i)(?<!["'`])(?:</(?:{TAG})>|\[/think\])(?!["'`])""")
# OpenAI's open models mark each part of a reply with its channel.
CHANNEL = re.compile(r"(?s)<\|channel\|>(\w+).{0,80}?<\|message\|>(.*?)(?=<\|(?:end|return|call)\|>|\Z)")
# Other families' marks are read as <think> and </think>: Gemma's, Kimi's and Cohere's among them.
OPENING = re.compile(r"<\|channel>thought|◁think▷|<\|START_THINKING\|>|<\w+:think>|<\|begin_of_thought\|>")
CLOSING = re.compile(r"<channel\|>|◁/think▷|<\|END_THINKING\|>|</\w+:think>|<\|end_of_thought\|>")
# Any other token, such as the end of a turn, which some servers leave in. In quotes it is a program's string.
CONTROL = re.compile(r"""<(?:[|｜][\w▁]+[|｜]|\w+\||end_of_\w+|(?:\w+:)?eos)>(?!["'`])|</s>\s*\Z""")


def without_thinking(text: str) -> str:
    text = CLOSING.sub("</think>", OPENING.sub("<think>", text.replace("\r\n", "\n")))
    if parts := CHANNEL.findall(text):
        text = "\n".join(said for channel, said in parts if channel == "final")
    text = LEFT_OPEN.sub("", CLOSED.sub("", text))
    ends = [end.end() for end in ONLY_THE_END.finditer(text) if not is_in_code(text, end.start())]
    return CONTROL.sub("", text[max(ends, default=0) :]).strip("\n").rstrip()


def is_in_code(text: str, place: int) -> bool:
    return text.count("```", 0, place) % 2 == 1 and "```" in text[place:]
