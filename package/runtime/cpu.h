// The processor: its features, its floating-point mode, and how to spin politely.
// `lowering/llvm/instructions.py` numbers the words of features.

enum { FEATURE_WORDS = 6 };

#if defined(__x86_64__)

struct leaf {
  uint32_t a, b, c, d;
};

static struct leaf cpuid(uint32_t leaf, uint32_t subleaf) {
  struct leaf r;
  __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(subleaf));
  return r;
}

static uint32_t read_features(uint32_t word) {
  enum { OSXSAVE = 1 << 27, AVX = 1 << 28, AVX512F = 1 << 16, YMM = 0x06, ZMM = 0xe6 };
  uint32_t basic = cpuid(1, 0).c, saved = 0;
  if (basic & OSXSAVE) __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#ifdef __APPLE__
  if ((saved & YMM) == YMM) saved |= ZMM;  // macOS turns these on at their first use.
#endif
  if (word == 0) return (saved & YMM) == YMM ? basic : basic & ~AVX;
  if (word == 5) return cpuid(0x80000001, 0).c;
  if (cpuid(0, 0).a < 7) return 0;
  struct leaf more = cpuid(7, 0);
  if (word == 1) return (saved & ZMM) == ZMM ? more.b : more.b & ~AVX512F;
  if (word == 4) return more.a ? cpuid(7, 1).a : 0;
  return word == 2 ? more.c : more.d;
}

static void relax(void) { __asm__ volatile("pause"); }
static uint32_t float_mode(void) { return __builtin_ia32_stmxcsr() & ~0x3fu; }
static void set_float_mode(uint32_t mode) { __builtin_ia32_ldmxcsr(mode); }

#elif defined(__aarch64__)

static uint32_t read_features(uint32_t word) { return (void)word, 0; }
static void relax(void) { __asm__ volatile("isb"); }
static uint32_t float_mode(void) { return (uint32_t)__builtin_arm_rsr64("fpcr"); }
static void set_float_mode(uint32_t mode) { __builtin_arm_wsr64("fpcr", mode); }

#else

static uint32_t read_features(uint32_t word) { return (void)word, 0; }
static void relax(void) { __asm__ volatile("yield"); }
static uint32_t float_mode(void) { return __builtin_arm_get_fpscr() & 0x07c00000; }
static void set_float_mode(uint32_t mode) { __builtin_arm_set_fpscr(mode); }

#endif

// Whether the processor has every feature in `mask`.
int32_t milliner_cpu_has(uint32_t word, uint32_t mask) {
  static _Atomic uint32_t known[FEATURE_WORDS];
  uint32_t features = atomic_load_explicit(&known[word], memory_order_relaxed);
  if (!features) known[word] = features = read_features(word);
  return (features & mask) == mask;
}
