"""AFlow runs: the rounds' source, their result files, and the outcomes that these give."""
