"""Which reals go on a grid, where its points go, and how ever finer grids give an answer its error."""
