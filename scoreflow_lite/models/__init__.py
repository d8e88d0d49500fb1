"""Local language models: one copy of loading and decoding, for every role."""
