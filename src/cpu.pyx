"""Which kernel variants this processor can run. Built without instruction-set flags."""

from simd cimport has_avx2, has_avx512


def variants():
    """Return the names of the runnable kernel modules, the fastest first."""
    runnable = {"avx512": has_avx512(), "avx2": has_avx2(), "baseline": True}
    return [name for name, present in runnable.items() if present]
