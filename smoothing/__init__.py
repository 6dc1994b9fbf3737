"""Turn counts into a model's probabilities, with a file for each smoothing method. `base.py` has the notation."""
