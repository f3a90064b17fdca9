"""Replays recorded outcomes, to show what a race would have saved."""
