"""Which SIMD levels this processor runs. Built for the baseline, so it loads anywhere."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi"))
    #define HAS_WIDE (HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq"))
    #define HAS_AVX512 (HAS_AVX2 && HAS_WIDE && HAS("avx512vnni"))
    #else
    #define HAS_AVX2 0
    #define HAS_AVX512 0
    #endif
    """
    bint HAS_AVX2, HAS_AVX512


def supported_levels():
    """The usable levels, slowest first."""
    usable = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [level for level in usable if usable[level]]
