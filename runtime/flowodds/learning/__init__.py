"""The online learner: what measured outcomes say about candidates that share parts.

`kernel`, `tuning`, `posterior` and `effects` work on plain arrays, and know nothing of workflows or scorers.
The other modules put them under `Scorer.adapt`.
"""
