"""Answer from the part of the input that matters: pick passages, and let the model look up more."""
