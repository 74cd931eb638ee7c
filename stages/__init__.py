"""The commands of dvc.yaml. Each parses its arguments and calls one function of `zsd.pipeline`."""

import gc

# Importing torch creates millions of long-lived objects. At the default threshold, scanning them
# for cycles takes a sixth of a short stage's time.
gc.set_threshold(100_000)
