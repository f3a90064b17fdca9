"""The released import path of `Journal`, which `race` takes."""

from flowodds.storage.journal import Journal

__all__ = ["Journal"]
