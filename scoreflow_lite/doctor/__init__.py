"""`doctor`: what this machine has, and how fast the models really run on it."""
