"""Defaults of the smoothing that timelines and the generated C share."""

# The newest window's share of the smoothed probabilities.
ALPHA = 0.5
# Below one half, or every change between two clear sounds would pass through "unsure".
THRESHOLD = 0.4
# A multi-label model names every class whose probability reaches this.
MULTI_LABEL_THRESHOLD = 0.5
