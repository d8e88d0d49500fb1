"""The methods. Each has `search(scorer, train, validation, folder) -> Outcome`, and never gets a test task."""
