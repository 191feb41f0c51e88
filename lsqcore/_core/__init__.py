"""The ground floor: limits, threads, the compiled kernels and double-double arrays."""
