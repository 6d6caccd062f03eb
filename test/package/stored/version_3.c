// Stands in for the library that version_3.hat was built with. Its batch is always 1.
#include <string.h>

#include "stored.hat"

typedef struct {
  int64_t mark, length, unused[6];
  float past[][4];
} State;

int64_t model_state_bytes(int64_t batch, int64_t capacity) {
  return 64 * ((batch * capacity + 3) / 4) + 64;
}

int32_t model_state_init(void *state, int64_t batch, int64_t capacity) {
  memset(state, 0, model_state_bytes(batch, capacity));
  return MILLINER_OK;
}

int64_t model_state_length(const void *state) { return ((const State *)state)->length; }

int32_t model_state_rewind(void *state, int64_t length) {
  ((State *)state)->length = length;
  return MILLINER_OK;
}

int32_t model_shapes(const void *state, int64_t tokens, int64_t *y_shape) {
  y_shape[0] = 1, y_shape[1] = tokens, y_shape[2] = model_state_length(state) + tokens;
  return MILLINER_OK;
}

int32_t model(void *memory, int64_t tokens, const float *x, float *y) {
  State *state = memory;
  memcpy(state->past[state->length], x, tokens * sizeof *state->past);
  state->length += tokens;
  for (int64_t token = 0; token < tokens; token++)
    for (int64_t seen = 0; seen < state->length; seen++, y++) {
      *y = 0;
      for (int k = 0; k < 4; k++) *y += x[4 * token + k] * state->past[seen][k];
    }
  return MILLINER_OK;
}

void version_3_set_num_threads(int32_t threads) { (void)threads; }

int32_t version_3_load_weights(const char *path) {
  return strstr(path, "version_3.weights") ? MILLINER_OK : MILLINER_BAD_WEIGHTS;
}

int32_t version_3_use_weights(const void *data, uint64_t bytes) {
  return data && bytes ? MILLINER_OK : MILLINER_BAD_WEIGHTS;
}
