"""What `flowodds race` and `flowodds compare` do: from files to a folder of results."""
