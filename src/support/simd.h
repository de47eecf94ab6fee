/* Vector types and the few operations that C's operators do not cover.
   The build sets VECTOR_BYTES; compilers without vector types get one lane. */
#include <math.h>
#include <stdint.h>

#if VECTOR_BYTES > 0
#define VECTOR(type, bytes) \
    type __attribute__((vector_size(bytes), aligned(sizeof(type)), may_alias))
typedef VECTOR(float, VECTOR_BYTES) vfloat;
typedef VECTOR(double, VECTOR_BYTES) vdouble;
typedef VECTOR(float, VECTOR_BYTES / 2) vnarrow;
#define LANE(v, i) (v)[i]
#define store_narrowed(out, v) (*(vnarrow *)(out) = __builtin_convertvector(v, vnarrow))
#define lowest_bit(bits) __builtin_ctzll(bits)
#define count_bits(bits) __builtin_popcount(bits)
#define prefetch(address) __builtin_prefetch(address)
typedef VECTOR(int32_t, VECTOR_BYTES) vint;
#define to_floats(v) __builtin_convertvector(v, vfloat)
#define abs_f(v) ((vfloat)((vint)(v) & INT32_MAX))
typedef VECTOR(int64_t, VECTOR_BYTES) vlong;
#define unless_nan(test, v) ((vdouble)((vlong)((test) == (test)) & (vlong)(v))) /* or else 0 */
static inline vfloat if_less(vfloat a, vfloat b, vfloat then, vfloat otherwise) {
    vint less = a < b;
    return (vfloat)((less & (vint)then) | (~less & (vint)otherwise));
}

/* Four values from each of four lines, from `at` on, become the columns of a square at `out`. */
#define SQUARE_SIDE 4
typedef VECTOR(double, 32) doubles4;
#if defined(__clang__)
#define PICK(index, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(index, a, b, ...) __builtin_shuffle(a, b, (VECTOR(index, 4 * sizeof(index))){__VA_ARGS__})
#endif
static inline void transpose(double *out, intptr_t step, const double **lines, intptr_t at) {
    doubles4 a = *(doubles4 *)(lines[0] + at), b = *(doubles4 *)(lines[1] + at);
    doubles4 c = *(doubles4 *)(lines[2] + at), d = *(doubles4 *)(lines[3] + at);
    doubles4 ab0 = PICK(int64_t, a, b, 0, 4, 2, 6), ab1 = PICK(int64_t, a, b, 1, 5, 3, 7);
    doubles4 cd0 = PICK(int64_t, c, d, 0, 4, 2, 6), cd1 = PICK(int64_t, c, d, 1, 5, 3, 7);
    *(doubles4 *)out = PICK(int64_t, ab0, cd0, 0, 1, 4, 5);
    *(doubles4 *)(out + step) = PICK(int64_t, ab1, cd1, 0, 1, 4, 5);
    *(doubles4 *)(out + 2 * step) = PICK(int64_t, ab0, cd0, 2, 3, 6, 7);
    *(doubles4 *)(out + 3 * step) = PICK(int64_t, ab1, cd1, 2, 3, 6, 7);
}
typedef VECTOR(int32_t, 16) words4;
static inline void transpose_words(int32_t *out, intptr_t step, const int32_t **lines, intptr_t at) {
    words4 a = *(words4 *)(lines[0] + at), b = *(words4 *)(lines[1] + at);
    words4 c = *(words4 *)(lines[2] + at), d = *(words4 *)(lines[3] + at);
    words4 ab0 = PICK(int32_t, a, b, 0, 4, 1, 5), ab1 = PICK(int32_t, a, b, 2, 6, 3, 7);
    words4 cd0 = PICK(int32_t, c, d, 0, 4, 1, 5), cd1 = PICK(int32_t, c, d, 2, 6, 3, 7);
    *(words4 *)out = PICK(int32_t, ab0, cd0, 0, 1, 4, 5);
    *(words4 *)(out + step) = PICK(int32_t, ab0, cd0, 2, 3, 6, 7);
    *(words4 *)(out + 2 * step) = PICK(int32_t, ab1, cd1, 0, 1, 4, 5);
    *(words4 *)(out + 3 * step) = PICK(int32_t, ab1, cd1, 2, 3, 6, 7);
}

/* Two vectors of doubles as the halves of one of floats. `even_lanes` fills each half with the even
   lanes of that half of a, and then those of b. */
#if VECTOR_BYTES == 64
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), \
    f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif VECTOR_BYTES == 32
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#endif
#define HALF_LANES (VECTOR_BYTES / 8)
#define EVEN(i) (i / HALF_LANES * HALF_LANES + 2 * i % HALF_LANES + 2 * i / HALF_LANES % 2 * 2 * HALF_LANES)
#define ODD(i) (EVEN(i) + 1)
#if defined(__clang__)
#define PICK_EACH(a, b, f) __builtin_shufflevector(a, b, EACH_LANE(f))
#else
#define PICK_EACH(a, b, f) __builtin_shuffle(a, b, (vint){EACH_LANE(f)})
#endif
#define even_lanes(a, b) PICK_EACH(a, b, EVEN)
#define odd_lanes(a, b) PICK_EACH(a, b, ODD)
static inline vfloat narrowed_pair(vdouble a, vdouble b) {
    union { vdouble halves[2]; VECTOR(double, 2 * VECTOR_BYTES) whole; } both = {{a, b}};
    return __builtin_convertvector(both.whole, vfloat);
}
#else
typedef int32_t vint;
#define to_floats(v) ((float)(v))
#define transpose_words transpose
typedef float vfloat;
typedef double vdouble;
#define LANE(v, i) (v)
#define store_narrowed(out, v) (*(out) = (float)(v))
static inline int lowest_bit(uint64_t bits) { int i = 0; while (!(bits >> i & 1)) i++; return i; }
#define count_bits(bits) (bits) /* of one lane */
#define prefetch(address) ((void)0)
#define abs_f fabsf
#define unless_nan(test, v) ((test) == (test) ? (v) : 0)
#define if_less(a, b, then, otherwise) ((a) < (b) ? (then) : (otherwise))
#define SQUARE_SIDE 1
#define transpose(out, step, lines, at) (*(out) = (lines)[0][at])
#define narrowed_pair(a, b) ((float)(a))
#define even_lanes(a, b) (a)
#define odd_lanes(a, b) (b)
#endif

#define FLOAT_LANES ((int)(sizeof(vfloat) / sizeof(float)))
#define DOUBLE_LANES ((int)(sizeof(vdouble) / sizeof(double)))
#define splat_f(x) ((float)(x) - (vfloat){0})
#define splat_i(x) ((int32_t)(x) - (vint){0})
#define splat_d(x) ((double)(x) - (vdouble){0})

/* Left to itself, the compiler fuses a * a + b * b one way here and the other way there. */
#if defined(FP_FAST_FMA) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define add_square(total, x) fma(x, x, total)
#else
#define add_square(total, x) ((total) + (x) * (x))
#endif

#if VECTOR_BYTES == 64 && defined(__AVX512F__)
#include <immintrin.h>
#define min_f _mm512_min_ps
#define max_f _mm512_max_ps
#define min_d _mm512_min_pd
#define abs_d _mm512_abs_pd
#define add_squares(total, v) _mm512_fmadd_pd(v, v, total)
#define sqrt_f _mm512_sqrt_ps
#define sqrt_d _mm512_sqrt_pd
#define at_most_f(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)
#define at_most_d(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define least_f _mm512_reduce_min_ps
#define least_d _mm512_reduce_min_pd
#define sum_d _mm512_reduce_add_pd
#define load_first(values, n) _mm512_maskz_loadu_pd((1u << (n)) - 1, values)
#define relax() _mm_pause()

#elif VECTOR_BYTES == 32 && defined(__AVX2__)
#include <immintrin.h>
#define min_f _mm256_min_ps
#define max_f _mm256_max_ps
#define min_d _mm256_min_pd
#define abs_d(v) _mm256_andnot_pd(_mm256_set1_pd(-0.0), v)
#define add_squares(total, v) _mm256_fmadd_pd(v, v, total)
#define sqrt_f _mm256_sqrt_ps
#define sqrt_d _mm256_sqrt_pd
#define at_most_f(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ))
#define at_most_d(a, b) _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ))
static inline float least_f(vfloat v) {
    __m128 half = _mm_min_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_min_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_min_ss(half, _mm_movehdup_ps(half)));
}
static inline double least_d(vdouble v) {
    __m128d half = _mm_min_pd(_mm256_castpd256_pd128(v), _mm256_extractf128_pd(v, 1));
    return _mm_cvtsd_f64(_mm_min_sd(half, _mm_unpackhi_pd(half, half)));
}
static inline double sum_d(vdouble v) {
    __m128d half = _mm256_castpd256_pd128(v) + _mm256_extractf128_pd(v, 1);
    return half[0] + half[1];
}
#define relax() _mm_pause()

#else /* Any other width or processor: lane by lane, for the compiler to vectorise. */
#define EACH(lanes) for (int i = 0; i < lanes; i++)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
static inline vdouble abs_d(vdouble v) { EACH(DOUBLE_LANES) LANE(v, i) = fabs(LANE(v, i)); return v; }
static inline vdouble add_squares(vdouble total, vdouble v) {
    EACH(DOUBLE_LANES) LANE(total, i) = add_square(LANE(total, i), LANE(v, i));
    return total;
}
static inline vfloat sqrt_f(vfloat v) { EACH(FLOAT_LANES) LANE(v, i) = sqrtf(LANE(v, i)); return v; }
static inline vdouble sqrt_d(vdouble v) { EACH(DOUBLE_LANES) LANE(v, i) = sqrt(LANE(v, i)); return v; }
static inline double sum_d(vdouble v) { double s = 0; EACH(DOUBLE_LANES) s += LANE(v, i); return s; }
#define DEFINE_ORDERING(suffix, vector, scalar, lanes) \
    static inline vector min_##suffix(vector a, vector b) { \
        EACH(lanes) LANE(a, i) = LESSER(LANE(a, i), LANE(b, i)); \
        return a; \
    } \
    static inline scalar least_##suffix(vector v) { \
        scalar least = LANE(v, 0); \
        EACH(lanes) least = LESSER(LANE(v, i), least); \
        return least; \
    } \
    static inline unsigned at_most_##suffix(vector a, vector b) { \
        unsigned bits = 0; \
        EACH(lanes) bits |= (unsigned)(LANE(a, i) <= LANE(b, i)) << i; \
        return bits; \
    }
DEFINE_ORDERING(f, vfloat, float, FLOAT_LANES)
DEFINE_ORDERING(d, vdouble, double, DOUBLE_LANES)
static inline vfloat max_f(vfloat a, vfloat b) { return -min_f(-a, -b); }
#define relax() ((void)0)
#if VECTOR_BYTES == 16 && defined(__SSE2__)
#include <emmintrin.h>
#define min_f _mm_min_ps
#define max_f _mm_max_ps
#define min_d _mm_min_pd
#ifndef __FMA__
#define add_squares add_square
#endif
#define at_most_f(a, b) _mm_movemask_ps(_mm_cmple_ps(a, b))
#define at_most_d(a, b) _mm_movemask_pd(_mm_cmple_pd(a, b))
#define sqrt_f _mm_sqrt_ps
#define sqrt_d _mm_sqrt_pd

#elif VECTOR_BYTES == 16 && defined(__aarch64__)
#include <arm_neon.h>
/* Like x86's, these give their second argument where the first is NaN. */
#define min_f vminnmq_f32
#define max_f vmaxnmq_f32
#define min_d vminnmq_f64
#define abs_d vabsq_f64
#define add_squares(total, v) vfmaq_f64(total, v, v)
#define sqrt_f vsqrtq_f32
#define sqrt_d vsqrtq_f64
#define at_most_f(a, b) vaddvq_u32(vcleq_f32(a, b) & (uint32x4_t){1, 2, 4, 8})
#define at_most_d(a, b) ((unsigned)vaddvq_u64(vcleq_f64(a, b) & (uint64x2_t){1, 2}))
#define least_f vminnmvq_f32
#define least_d vminnmvq_f64
#define sum_d vaddvq_f64
#undef relax
#define relax() __asm__ volatile("yield")
#endif
#endif

/* The first n lanes from memory, and zeros in the rest. */
#ifndef load_first
static inline vdouble load_first(const double *values, intptr_t n) {
    vdouble v;
    if (n == DOUBLE_LANES) return *(const vdouble *)values;
    for (int i = 0; i < DOUBLE_LANES; i++) LANE(v, i) = i < n ? values[i] : 0;
    return v;
}
#endif

/* By halves, which the compiler turns into shuffles. */
static inline float sum_f(vfloat v) {
    float lanes[FLOAT_LANES];
    for (int i = 0; i < FLOAT_LANES; i++) lanes[i] = LANE(v, i);
    for (int half = FLOAT_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
    return lanes[0];
}

/* Products of bytes, four to a 32-bit word. A row's bytes are signed, from -127 to 127. A centre's
   lie within CENTER_RANGE of 0, and `biased` adds CENTER_BIAS where the instruction wants no sign.
   `add_byte_dots` adds to each lane the product of its word with the row's. With SHORT_SUMS, four
   words make a partial sum, between `start_partial` and `end_partial`. */
#if VECTOR_BYTES == 64 && defined(__AVX512VNNI__)
#define CENTER_RANGE 127
#define CENTER_BIAS 128
#define BYTE_VECTORS 4 /* of centres, held in registers against four rows */
#define add_byte_dots(total, centers, row, word) \
    ((vint)_mm512_dpbusd_epi32((__m512i)(total), (__m512i)(centers), _mm512_set1_epi32(row)))
#define store_bytes(out, v) \
    _mm_storel_epi64((__m128i *)(out), _mm256_cvtepi32_epi8(_mm512_cvtpd_epi32(v)))
#define load_bytes(in) _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadl_epi64((__m128i *)(in))))

#elif VECTOR_BYTES == 32 && defined(__AVX2__)
#define CENTER_RANGE 63 /* a pair of products must fit in 16 bits */
#define CENTER_BIAS 64
#define BYTE_VECTORS 2
/* A partial sum is two of 16 bits: one for the words' first two bytes, and one for their last two.
   Odd words are negated and then subtracted, so that their bias cancels most of the others'. */
#define SHORT_SUMS 1
#define start_partial(total) splat_i(0)
#define end_partial(total, partial) \
    ((total) + (vint)_mm256_madd_epi16((__m256i)(partial), _mm256_set1_epi16(1)))
static inline vint add_byte_dots(vint partial, vint centers, int32_t row, intptr_t word) {
    __m256i sums = (__m256i)partial, pairs = _mm256_maddubs_epi16((__m256i)centers, _mm256_set1_epi32(row));
    sums = word % 2 ? _mm256_sub_epi16(sums, pairs) : _mm256_add_epi16(sums, pairs);
    __asm__("" : "+x"(sums)); /* or GCC regroups the sums, and runs out of registers */
    return (vint)sums;
}
#define biased(words, word) \
    ((vint)((word) % 2 ? _mm256_sub_epi8(_mm256_set1_epi8(CENTER_BIAS), (__m256i)(words)) \
                       : _mm256_add_epi8(_mm256_set1_epi8(CENTER_BIAS), (__m256i)(words))))
#define sum_pairs(v) ((v) + _mm256_permute_pd(v, 5))
#define load_bytes(in) _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(*(int32_t *)(in))))
static inline void store_bytes(int8_t *out, vdouble v) {
    __m128i words = _mm256_cvtpd_epi32(v), halves = _mm_packs_epi32(words, words);
    *(int32_t *)out = _mm_cvtsi128_si32(_mm_packs_epi16(halves, halves));
}

#else
#define CENTER_RANGE 127
#define CENTER_BIAS 0
#define BYTE_VECTORS 2
static inline void store_bytes(int8_t *out, vdouble v) { EACH(DOUBLE_LANES) out[i] = (int8_t)LANE(v, i); }
static inline vdouble load_bytes(const int8_t *in) { vdouble v; EACH(DOUBLE_LANES) LANE(v, i) = in[i]; return v; }
static inline vint add_byte_dots(vint total, vint centers, int32_t row, intptr_t word) {
#if VECTOR_BYTES == 16 && defined(__ARM_FEATURE_DOTPROD)
    return (vint)vdotq_s32((int32x4_t)total, (int8x16_t)centers, (int8x16_t)vdupq_n_s32(row));
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
    int8x16_t a = (int8x16_t)centers, b = (int8x16_t)vdupq_n_s32(row);
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return (vint)vpadalq_s16((int32x4_t)total, pairs);
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
#define EVEN_BYTES(v) _mm_srai_epi16(_mm_slli_epi16(v, 8), 8)
    __m128i a = (__m128i)centers, b = _mm_set1_epi32(row);
    return total + (vint)_mm_madd_epi16(EVEN_BYTES(a), EVEN_BYTES(b))
                 + (vint)_mm_madd_epi16(_mm_srai_epi16(a, 8), _mm_srai_epi16(b, 8));
#else
    EACH(FLOAT_LANES) for (int shift = 0; shift < 32; shift += 8)
        LANE(total, i) += (int8_t)(LANE(centers, i) >> shift) * (int8_t)(row >> shift);
    return total;
#endif
}
#endif
#ifndef SHORT_SUMS
#define SHORT_SUMS 0
#define start_partial(total) (total)
#define end_partial(total, partial) (partial)
#define biased(words, word) ((words) ^ (int32_t)(0x01010101u * CENTER_BIAS))
#define sum_pairs(v) (v)
#endif
