// The library of foreign.hat, a package with nothing of Milliner's in it.
#include <stdint.h>

void scale_0123456789abcdef(float *A, float *B) {
  for (int n = 0; n < 24; n++) B[n / 6 + n % 6 * 4] += 2 * A[n];
}

void twice(int64_t n, uint16_t *A) {
  while (n--) A[n] += 0x400;
}
