"""Rules for thousands of different instructions, which the warm start shows a generator that is to write its own."""

VARIED_INSTRUCTIONS = {
    "advice": ["<verb> <thing>.", "<verb> <thing> <manner>.", "<verb> <thing>, then <ending>."],
    "code_advice": ["<code_verb> <code_thing>.", "<code_verb> <code_thing> <manner>."],
    "verb": "Read,Check,List,Explain,Find,Restate,Consider,Write down,Work out,Look at,Use,Compare,Note".split(","),
    "thing": (
        "the question,each step,the given facts,the numbers,what is asked,the key idea,every detail,your reasoning,"
        "the units,the result,the main clue,a simpler case"
    ).split(","),
    "manner": ["first", "carefully", "twice", "briefly", "in order", "before you answer", "one at a time", "clearly"],
    "ending": ["answer", "solve it", "give the result", "decide", "check your work", "reply in a few words"],
    "code_verb": "Handle,Check,Test,Consider,Plan for,Think about,Look at,Cover".split(","),
    "code_thing": ["empty input", "the example", "each case", "the return type", "the loop", "large values", "ties"],
}
