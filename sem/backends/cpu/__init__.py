"""The CPU back end: SIMD across elements, threads across ranges of patches."""
