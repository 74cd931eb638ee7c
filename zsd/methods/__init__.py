"""One file per method. A method imports from `shared`, never from another method."""
