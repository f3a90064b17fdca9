"""Workflow optimizers with the flowodds scorer inside."""
