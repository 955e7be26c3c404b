"""Compiled loops over the vectors of 16 lanes in `simd`: arrays in, arrays out.

They allocate nothing and never hold the GIL.

- Rows keep only their values that are not zero. Those of a dense store have one index for each two
  neighbouring values, and those of a sparse store one for each value. numba compiles a kernel for
  each type of index.
- Weights are kept in tiles of 8 columns, so two values cost one load and one multiply-add for every
  four ranks.
- Quantized weights are a 16-bit copy of those of DoS, which halves that cost. Most steps are
  passive, and the copy proves so by bounding the margin from below, allowing for every rounding.
  Any other step is taken in full, so no bit of a result changes. This serves data of bytes with up
  to about 5,000 features, and pauses while more than a quarter of the steps need the full weights.
"""
