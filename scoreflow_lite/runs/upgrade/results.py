"""To be deleted."""

earlier_grader = earlier_hashes = ids_agree = None
