// What LLVM calls where a processor has no instruction. A compiler's support library would have
// these, but a package must link without one.

#define BITS(type, value) __builtin_bit_cast(type, value)

// Round to a 16-bit format with `fraction` bits, to nearest and ties to even.
static uint16_t narrow(double value, int fraction) {
  uint64_t bits = BITS(uint64_t, value), magnitude = bits & INT64_MAX;
  int bias = (1 << (14 - fraction)) - 1, exponent = (int)(magnitude >> 52) - 1023 + bias;
  uint16_t sign = (bits >> 48) & 0x8000, infinity = (uint16_t)((2 * bias + 1) << fraction);
  if (value != value) return sign | infinity | (uint16_t)(1 << (fraction - 1));
  if (exponent > 2 * bias) return sign | infinity;
  int dropped = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 53) return sign;
  uint64_t digits = (magnitude & ((1ull << 52) - 1)) | 1ull << 52;
  digits += (1ull << (dropped - 1)) - 1 + ((digits >> dropped) & 1);
  return sign | (uint16_t)(((exponent < 1 ? 0 : exponent - 1) << fraction) + (digits >> dropped));
}

static float widen_half(uint16_t half) {
  uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
  if (magnitude < 0x400) return BITS(float, sign | BITS(uint32_t, (float)magnitude * 0x1p-24f));
  return BITS(float, sign | ((magnitude << 13) + (magnitude < 0x7c00 ? 112u << 23 : 224u << 23)));
}

#if defined(__arm__)

#define IN_CORE_REGISTERS __attribute__((pcs("aapcs")))

IN_CORE_REGISTERS float __aeabi_h2f(uint16_t half) { return widen_half(half); }
IN_CORE_REGISTERS uint16_t __aeabi_f2h(float value) { return narrow(value, 10); }
IN_CORE_REGISTERS uint16_t __aeabi_d2h(double value) { return narrow(value, 10); }
IN_CORE_REGISTERS float __gnu_h2f_ieee(uint16_t half) { return widen_half(half); }
IN_CORE_REGISTERS uint16_t __gnu_f2h_ieee(float value) { return narrow(value, 10); }

// A quotient and a remainder, which come back in r0 to r3.
typedef uint64_t division __attribute__((vector_size(16)));

IN_CORE_REGISTERS division __aeabi_uldivmod(uint64_t dividend, uint64_t divisor) {
  uint64_t quotient = 0;
  if (divisor && dividend >= divisor)
    for (int bit = __builtin_clzll(divisor) - __builtin_clzll(dividend); bit >= 0; bit--)
      if (dividend >= divisor << bit) {
        dividend -= divisor << bit;
        quotient |= 1ull << bit;
      }
  return (division){quotient, dividend};
}

static uint64_t magnitude_of(int64_t value) { return value < 0 ? -(uint64_t)value : value; }

IN_CORE_REGISTERS division __aeabi_ldivmod(int64_t dividend, int64_t divisor) {
  division plain = __aeabi_uldivmod(magnitude_of(dividend), magnitude_of(divisor));
  return (division){(dividend ^ divisor) < 0 ? -plain[0] : plain[0],
                    dividend < 0 ? -plain[1] : plain[1]};
}

static uint64_t in_two_words(division result) { return (uint32_t)result[0] | result[1] << 32; }

uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) { return in_two_words(__aeabi_uldivmod(a, b)); }
uint64_t __aeabi_idivmod(int32_t a, int32_t b) { return in_two_words(__aeabi_ldivmod(a, b)); }
uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return (uint32_t)__aeabi_uldivmod(a, b)[0]; }
int32_t __aeabi_idiv(int32_t a, int32_t b) { return (int32_t)__aeabi_ldivmod(a, b)[0]; }

IN_CORE_REGISTERS double __aeabi_ul2d(uint64_t value) {
  return (double)(uint32_t)(value >> 32) * 0x1p32 + (double)(uint32_t)value;
}

IN_CORE_REGISTERS double __aeabi_l2d(int64_t value) {
  return (double)(int32_t)(value >> 32) * 0x1p32 + (double)(uint32_t)value;
}

// Bits that a double would round away are folded into one, so that only one rounding counts.
IN_CORE_REGISTERS float __aeabi_ul2f(uint64_t value) {
  if (value >> 53 && value & 0xfff) value = (value & ~0xfffull) | 0x1000;
  return (float)__aeabi_ul2d(value);
}

IN_CORE_REGISTERS float __aeabi_l2f(int64_t value) {
  float magnitude = __aeabi_ul2f(magnitude_of(value));
  return value < 0 ? -magnitude : magnitude;
}

IN_CORE_REGISTERS uint64_t __aeabi_d2ulz(double value) {
  uint32_t high = (uint32_t)(value * 0x1p-32);
  return (uint64_t)high << 32 | (uint32_t)(value - high * 0x1p32);
}

IN_CORE_REGISTERS int64_t __aeabi_d2lz(double value) {
  return value < 0 ? -__aeabi_d2ulz(-value) : __aeabi_d2ulz(value);
}

IN_CORE_REGISTERS uint64_t __aeabi_f2ulz(float value) { return __aeabi_d2ulz(value); }
IN_CORE_REGISTERS int64_t __aeabi_f2lz(float value) { return __aeabi_d2lz(value); }

#elif defined(__x86_64__)

#ifdef __APPLE__
typedef uint16_t half;
#else
typedef _Float16 half;
#endif

float __extendhfsf2(half value) { return widen_half(BITS(uint16_t, value)); }
half __truncsfhf2(float value) { return BITS(half, narrow(value, 10)); }
half __truncdfhf2(double value) { return BITS(half, narrow(value, 10)); }

#endif

// A bfloat16 comes back in the low bits of a floating-point register.
float __truncsfbf2(float value) { return BITS(float, (uint32_t)narrow(value, 7)); }
float __truncdfbf2(double value) { return BITS(float, (uint32_t)narrow(value, 7)); }

// A power with an integer exponent.
double __powidf2(double base, int exponent) {
  double power = 1;
  for (int rest = exponent; rest; rest /= 2, base *= base)
    if (rest % 2) power *= base;
  return exponent < 0 ? 1 / power : power;
}

float __powisf2(float base, int exponent) { return (float)__powidf2(base, exponent); }

// Only glibc has these. The rounding is by hand, so that it holds in any floating-point mode.
double roundeven(double value) {
  double size = __builtin_fabs(value);
  if (!(size < 0x1p52)) return value;
  int64_t whole = (int64_t)size;
  double rest = size - (double)whole;
  whole += rest > 0.5 || (rest == 0.5 && whole & 1);
  return __builtin_copysign((double)whole, value);
}

float roundevenf(float value) { return (float)roundeven(value); }
