"""Talking to an LLM: the endpoint, its replies, the caps and the receipts."""
