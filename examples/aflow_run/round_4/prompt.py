SOLVE_PROMPT = """Work through this word problem one step at a time.
Put the final number, and nothing else, on the last line.

"""

RECONCILE_PROMPT = """Compare the draft with what the program printed. If they differ, find the slip.
Put the final number, and nothing else, on the last line.

"""
