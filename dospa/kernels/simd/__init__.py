"""Vectors of 16 lanes for numba. All of dospa's LLVM code is here."""
