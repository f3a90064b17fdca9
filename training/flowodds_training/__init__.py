"""Train, evaluate and export flowodds models. Needs the `train` extra."""
