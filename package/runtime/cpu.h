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

#ifdef __APPLE__

int sysctlbyname(const char *, void *, size_t *, void *, size_t);

static uint32_t has_feature(const char *name) {
  int32_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}

// The same words as Linux has.
static uint32_t read_features(uint32_t word) {
  enum { DOTPROD = 20, I8MM = 13, BF16 = 14 };
  if (word == 1)
    return has_feature("hw.optional.arm.FEAT_I8MM") << I8MM |
           has_feature("hw.optional.arm.FEAT_BF16") << BF16;
#ifdef __ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__
  return 1 << DOTPROD;  // Every Mac has it, and macOS 11 has no name for it.
#else
  return has_feature("hw.optional.arm.FEAT_DotProd") << DOTPROD;
#endif
}

#else

unsigned long getauxval(unsigned long);

static uint32_t read_features(uint32_t word) {
  enum { AT_HWCAP = 16, AT_HWCAP2 = 26 };
  return (uint32_t)getauxval(word ? AT_HWCAP2 : AT_HWCAP);
}

#endif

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
