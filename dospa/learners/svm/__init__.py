"""A kernel SVM trained in the primal (Yu, Schraudolph and Vishwanathan, 2007)."""
