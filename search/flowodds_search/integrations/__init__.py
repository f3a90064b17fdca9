"""flowodds inside other people's optimizers and frameworks.

Each module needs the extra of its own name, with "-" for "_", and imports its host only when it is used.
"""
