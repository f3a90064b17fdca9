SOLVE_PROMPT = """Work through this word problem one step at a time.
Put the final number, and nothing else, on the last line.

"""
