"""Scoring a stream of candidates: batches, the engines that score them, and the ranking they fill."""
