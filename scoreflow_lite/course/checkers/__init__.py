"""The exercises' checkers. `check("name", answer)` calls the one `check_name(answer)` defined in a module here.

A checker tries the answer on a few cases, edge cases included, and asserts with a message that opens with a hint, and
then says what was given, what was expected and what came back. It accepts only what the lesson's next cells can run
on. Beside it stands `library_name`, which a lesson uses until it has an answer.
"""
