"""One file for each tool's format. `registry` lists them."""
