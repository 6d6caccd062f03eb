// Continues a prompt with the likeliest tokens. The arguments are how many, and the prompt's ids.
//
//     milliner compile model.onnx --state 'past_key_values.*=present.*' --output 'logits[:, -1]' -o out
//     cc generate.c -I out out/model.so -Wl,-rpath,out -o generate
//     ./generate 20 1 9 4

#include <stdio.h>
#include <stdlib.h>

#include "model.hat"

static void check(int32_t status) {
  if (status == MILLINER_OK) return;
  if (status == MILLINER_INDEX_OUT_OF_RANGE)
    fprintf(stderr, "a token id is not in the vocabulary, or the text is too long for the model\n");
  else
    fprintf(stderr, "the model failed with status %d\n", (int)status);
  exit(1);
}

static void *allocate(int64_t bytes) {
  void *memory = bytes < 0 ? NULL : malloc((size_t)bytes);
  if (memory) return memory;
  fprintf(stderr, "there is not enough memory\n");
  exit(1);
}

int main(int count, char **arguments) {
  int64_t wanted = count > 2 ? atoi(arguments[1]) : 0, length = count - 2;
  if (wanted < 1) {
    fprintf(stderr, "usage: %s COUNT TOKEN_ID...\n", arguments[0]);
    return 1;
  }
  int64_t capacity = length + wanted;
  void *state = allocate(model_state_bytes(1, capacity));
  check(model_state_init(state, 1, capacity));

  int64_t *ids = allocate(capacity * (int64_t)sizeof *ids);
  int64_t *mask = allocate(capacity * (int64_t)sizeof *mask);
  for (int64_t n = 0; n < length; n++) ids[n] = atoll(arguments[n + 2]);
  for (int64_t n = 0; n < capacity; n++) mask[n] = 1;

  int64_t shape[2];  // That of the logits: the batch, and the vocabulary.
  check(model_shapes(state, length, length, shape));
  float *logits = allocate(shape[1] * (int64_t)sizeof *logits);

  // The first call takes the whole prompt, and each later one the token before it.
  for (; length < capacity; length++) {
    int64_t seen = model_state_length(state), best = 0;
    check(model(state, length - seen, length, ids + seen, mask, logits));
    for (int64_t n = 1; n < shape[1]; n++)
      if (logits[n] > logits[best]) best = n;
    printf("%lld\n", (long long)(ids[length] = best));
    fflush(stdout);
  }
  free(state);
  free(ids);
  free(mask);
  free(logits);
  return 0;
}
