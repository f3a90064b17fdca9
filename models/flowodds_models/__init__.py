"""The model that ships with flowodds."""
