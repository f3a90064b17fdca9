"""The online learner: what measured outcomes say about candidates that share parts.

`kernel`, `tuning` and `regression` are its core, on plain arrays. `field` applies it to a race, and
`posterior` and `effects` to finished runs. The other modules put those two under `Scorer.adapt`.
"""
