// Starts with no weights beside it, and is given the file's path. Threads call while it is replaced.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "pack.hat"

#define CHECK(holds) ((holds) ? (void)0 : exit(__LINE__))

static int call(void) {
  float x[1000], y[1000];
  for (int i = 0; i < 1000; i++) x[i] = 2;
  int status = f(x, y);
  CHECK(status != MILLINER_OK || y[999] == 1999);
  return status;
}

static void *keep_calling(void *unused) {
  for (int turn = 0; turn < 300; turn++) CHECK(call() == MILLINER_OK);
  return unused;
}

int main(int count, char **arguments) {
  static uint64_t copy[1000];
  CHECK(count == 2 && call() == MILLINER_BAD_WEIGHTS);
  size_t size = fread(copy, 1, sizeof copy, fopen(arguments[1], "rb"));
  CHECK(pack_load_weights(NULL) == MILLINER_BAD_WEIGHTS && pack_load_weights(".") != MILLINER_OK);
  CHECK(pack_use_weights(NULL, size) == MILLINER_BAD_WEIGHTS);
  CHECK(pack_use_weights(copy, size - 1) == MILLINER_BAD_WEIGHTS);
  CHECK(pack_use_weights(copy + 1, size) == MILLINER_BAD_WEIGHTS && call() != MILLINER_OK);
  CHECK(pack_use_weights(copy, size) == MILLINER_OK && call() == MILLINER_OK);
  CHECK(pack_load_weights("absent") == MILLINER_BAD_WEIGHTS && call() == MILLINER_OK);

  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, keep_calling, NULL);
  for (int turn = 0; turn < 300; turn++) CHECK(pack_load_weights(arguments[1]) == MILLINER_OK);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  for (size_t i = 0; i < 1000; i++) copy[i] = 0;
  return call();
}
