"""Right and wrong answers to the exercises on writing."""
# ruff: noqa: F821  (the sandbox gives a workflow its operators)

import re


def one_line():
    return custom("Write an equation, then solve it.")


def by_length():
    return answer_generate() if len(problem) > 150 else review(programmer())


def calls_what_is_not_there():
    return calculator()


def knows_the_answer():
    return "Answer: 7"


def fails_on_code():
    return programmer(1, 2) if "assert" in problem else programmer()


ANSWERS = {
    "challenger": {"right": [one_line, by_length], "wrong": [calls_what_is_not_there, knows_the_answer, fails_on_code]},
    "reworded": {
        "right": [
            lambda w, text: re.sub(r'custom\("[^"]*"', f'custom("{text}"', w),
            lambda w, text: re.sub(r'(?<=custom\(")[^"]*', text, w),
        ],
        "wrong": [
            lambda w, text: re.sub(r'custom\(".*"\)', f'custom("{text}")', w),
            lambda w, text: re.sub(r'"[^"]*"', f'"{text}"', w),
            lambda w, text: re.sub(r'custom\(".*?"\)', f'custom("{text}")', w, count=1),
        ],
    },
}
