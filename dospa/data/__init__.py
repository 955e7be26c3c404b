"""Sources of blocks of examples, and the features made from them."""
