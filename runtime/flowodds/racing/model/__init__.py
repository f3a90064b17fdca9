"""The statistical model behind a race: an item response model, fitted by message passing on grids."""
