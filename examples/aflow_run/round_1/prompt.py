# This round has no prompts.
