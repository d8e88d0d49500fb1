"""Training the generator: sampling, pairs, losses and the trainer."""
