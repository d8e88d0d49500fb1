"""To be deleted."""


def results_version(stored):
    return stored["results_version"]


def uses_starter(stored):
    return "starter" in stored["settings"]["tasks"]


def fate_of_cut_replies(stored):
    return "earned nothing"
