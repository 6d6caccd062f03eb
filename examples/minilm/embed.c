// Embeds a sentence with all-MiniLM-L6-v2. The arguments are the sentence's token ids.
//
//     milliner compile model.onnx --name minilm --dim batch_size=1 --dim sequence_length=128 -o out
//     cc embed.c -I out out/minilm.so -lm -Wl,-rpath,out -o embed
//     ./embed 101 7592 2088 102

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "minilm.hat"

enum { TOKENS = 128, WIDTH = 384 };

static int64_t ids[TOKENS], mask[TOKENS], token_types[TOKENS];
static float states[TOKENS][WIDTH];

int main(int count, char **arguments) {
  int length = count - 1;
  if (length < 1 || length > TOKENS) {
    fprintf(stderr, "usage: %s TOKEN_ID... (1 to %d of them)\n", arguments[0], TOKENS);
    return 1;
  }

  // The package has one length. The rest is padding, which the mask's zeros hide from attention.
  for (int token = 0; token < length; token++) {
    ids[token] = atoll(arguments[token + 1]);
    mask[token] = 1;
  }

  int32_t status = minilm(ids, mask, token_types, &states[0][0]);
  if (status != MILLINER_OK) {
    if (status == MILLINER_INDEX_OUT_OF_RANGE)
      fprintf(stderr, "a token id is not in the vocabulary\n");
    else
      fprintf(stderr, "the model failed with status %d\n", (int)status);
    return 1;
  }

  // The embedding is the mean of the real tokens' states, scaled to length one.
  double embedding[WIDTH] = {0}, squares = 0;
  for (int n = 0; n < WIDTH; n++) {
    for (int token = 0; token < length; token++) embedding[n] += states[token][n];
    squares += embedding[n] * embedding[n];
  }
  for (int n = 0; n < WIDTH; n++) printf("%.6f\n", embedding[n] / sqrt(squares));
  return 0;
}
