// Embeds a sentence with all-MiniLM-L6-v2. The arguments are the sentence's token ids.
//
//     milliner compile model.onnx --name minilm -o out
//     cc embed.c -I out out/minilm.so -lm -Wl,-rpath,out -o embed
//     ./embed 101 7592 2088 102

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "minilm.hat"

enum { WIDTH = 384 };

int main(int count, char **arguments) {
  int length = count - 1;
  if (length < 1) {
    fprintf(stderr, "usage: %s TOKEN_ID...\n", arguments[0]);
    return 1;
  }

  // One library takes any length, so nothing is padded and the mask is all ones.
  int64_t *ids = calloc(3 * (size_t)length, sizeof *ids);
  float(*states)[WIDTH] = calloc((size_t)length, sizeof *states);
  if (!ids || !states) {
    fprintf(stderr, "there is not enough memory\n");
    return 1;
  }
  int64_t *mask = ids + length, *token_types = mask + length;
  for (int token = 0; token < length; token++) {
    ids[token] = atoll(arguments[token + 1]);
    mask[token] = 1;
  }

  // The sizes come first: a batch of one sentence, and its length.
  int32_t status = minilm(1, length, ids, mask, token_types, &states[0][0]);
  if (status != MILLINER_OK) {
    if (status == MILLINER_INDEX_OUT_OF_RANGE)
      fprintf(stderr, "a token id is not in the vocabulary\n");
    else if (status == MILLINER_BAD_SIZE)
      fprintf(stderr, "the model cannot take %d tokens\n", length);
    else
      fprintf(stderr, "the model failed with status %d\n", (int)status);
    return 1;
  }

  // The embedding is the mean of the tokens' states, scaled to length one.
  double embedding[WIDTH] = {0}, squares = 0;
  for (int n = 0; n < WIDTH; n++) {
    for (int token = 0; token < length; token++) embedding[n] += states[token][n];
    squares += embedding[n] * embedding[n];
  }
  for (int n = 0; n < WIDTH; n++) printf("%.6f\n", embedding[n] / sqrt(squares));
  free(ids);
  free(states);
  return 0;
}
