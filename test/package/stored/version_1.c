// Stands in for the library that version_1.hat was built with.
#include "stored.hat"

void version_1_set_num_threads(int32_t threads) { (void)threads; }

void scale_e5a60584(const float *A, float *B) {
  for (int n = 0; n < 24; n++) B[n / 6 + n % 6 * 4] += 2 * A[n];
}

void twice_c0f8d242(float16_t *A, int64_t n) {
  while (n--) A[n] += 0x400;
}

int32_t relu_ea88fbaa(const float *x, float *y) {
  for (int n = 0; n < 3; n++) y[n] = x[n] > 0 ? x[n] : 0;
  return MILLINER_OK;
}
