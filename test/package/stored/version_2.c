// Stands in for the library that version_2.hat was built with.
#include <stdlib.h>
#include <string.h>

#include "stored.hat"

void version_2_free(void *data) { free(data); }

int32_t halve_aa18240f(int64_t length, const float *x, const int64_t *count, float *pairs,
                       float **first, int64_t *first_0) {
  if (*count < 0) return MILLINER_BAD_SIZE;
  memcpy(pairs, x, length * sizeof *x);
  *first_0 = *count < length ? *count : length;
  *first = memcpy(malloc(length * sizeof *x), x, length * sizeof *x);
  return MILLINER_OK;
}

int32_t halve_aa18240f_shapes(int64_t length, int64_t *pairs_shape, int64_t *first_shape) {
  pairs_shape[0] = length / 2, pairs_shape[1] = 2, first_shape[0] = -1;
  return MILLINER_OK;
}
