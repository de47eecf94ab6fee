"""Which SIMD levels this processor runs. Built for the baseline, so it loads anywhere."""

cdef extern from *:
    """
    /* The build defines AVX_LEVELS where it makes them. The processor is asked directly,
       since __builtin_cpu_supports needs a runtime library that clang-cl does not link. */
    #ifdef AVX_LEVELS
    #include <cpuid.h>
    #define HAS(bits, wanted) (((bits) & (wanted)) == (wanted))
    #define SAVES_YMM 0x06 /* the registers that the system keeps when it switches threads */
    #ifdef __APPLE__
    #define SAVES_ZMM SAVES_YMM /* macOS reports the rest only after their first use */
    #else
    #define SAVES_ZMM 0xe6
    #endif
    static int count_avx_levels(void) {
        unsigned a, b, c, d, saved;
        if (!__get_cpuid(1, &a, &b, &c, &d) || !HAS(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 0;
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
        if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
        if (!HAS(saved, SAVES_YMM) || !HAS(b, bit_AVX2 | bit_BMI)) return 0;
        if (!HAS(b, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW)) return 1;
        return HAS(saved, SAVES_ZMM) && HAS(c, bit_AVX512VNNI) ? 2 : 1;
    }
    #else
    #define count_avx_levels() 0
    #endif
    """
    int count_avx_levels()


def supported_levels():
    """The usable levels, slowest first."""
    return ["baseline", "avx2", "avx512"][:1 + count_avx_levels()]
