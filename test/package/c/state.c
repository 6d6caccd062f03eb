// A client of the graphs of test_state.py.

#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kept.hat"

#define CHECK(holds) \
  if (!(holds)) fprintf(stderr, "line %d\n", __LINE__), exit(1)

// Room that ends at a page which nothing may touch, and is full of rubbish.
static void *guarded(int64_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), room = ((size_t)bytes + page - 1) / page * page;
  char *start = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED && !mprotect(start + room, page, PROT_NONE));
  memset(start, 0xff, room);
  return start + room - bytes;
}

static void growing(void) {
  int64_t bytes = history_state_bytes(2, 8), shape[2];
  int64_t first[] = {0, 1, 2, 2}, wrong[] = {0, 3}, next[] = {2, 0}, many[12] = {0};
  float all[16];
  void *state = guarded(bytes);
  CHECK(history_state_length(state) == -1 && history(state, 2, first, all) == MILLINER_BAD_STATE);
  CHECK(history_state_init(state, 2, 8) == MILLINER_OK && history_state_length(state) == 0);
  CHECK(history(state, 2, first, all) == MILLINER_OK && history_state_length(state) == 2);
  CHECK(history_shapes(state, 1, shape) == MILLINER_OK && shape[0] == 2 && shape[1] == 3);

  CHECK(history(state, 1, wrong, all) == MILLINER_INDEX_OUT_OF_RANGE);
  CHECK(history(state, 7, NULL, NULL) == MILLINER_STATE_FULL);
  CHECK(history(state, -1, NULL, NULL) == MILLINER_BAD_SIZE);
  CHECK(history(state, INT64_MAX, NULL, NULL) == MILLINER_BAD_SIZE);
  CHECK(history_state_rewind(state, 3) == MILLINER_BAD_SIZE);
  CHECK(history_state_rewind(state, -1) == MILLINER_BAD_SIZE && history_state_length(state) == 2);

  // A fork needs nothing of the original, nor its alignment.
  char *block = malloc((size_t)bytes + 16), *fork = block + (((uintptr_t)block & 63) ? 0 : 16);
  memcpy(fork, state, (size_t)bytes);
  CHECK(history(state, 6, many, all) == MILLINER_OK && history_state_length(state) == 8);
  memset(state, 0, (size_t)bytes);
  CHECK(history_state_rewind(fork, 1) == MILLINER_OK && history(fork, 1, next, all) == MILLINER_OK);
  CHECK(all[0] == 10 && all[1] == 30 && all[2] == 30 && all[3] == 10);

  CHECK(window(fork, 0, NULL) == MILLINER_BAD_STATE && window_state_length(fork) == -1);
  CHECK(window_state_rewind(fork, 0) == MILLINER_BAD_STATE && history_state_length(fork) == 2);
  CHECK(history(NULL, 1, next, all) == MILLINER_BAD_STATE);
  CHECK(history_state_init(NULL, 1, 1) == MILLINER_BAD_STATE);
  CHECK(history_state_bytes(-1, 8) == -1 && history_state_bytes(INT64_MAX, 4) == -1);
  CHECK(history_state_init(fork, 2, -1) == MILLINER_BAD_SIZE && history_state_length(fork) == 2);
  free(block);
}

static void fixed(void) {
  void *state = guarded(swapping_state_bytes());
  int64_t at = 1;
  float y[2];
  CHECK(swapping_state_init(state) == MILLINER_OK);
  for (int round = 0; round < 2; round++) {
    for (int step = 0; step < 3; step++)
      CHECK(swapping(state, &at, y) == MILLINER_OK && y[1] == (step == 2 ? 20 : 0));
    CHECK(swapping_state_rewind(state, 1) == MILLINER_BAD_SIZE);
    CHECK(swapping_state_rewind(state, 0) == MILLINER_OK);
  }
}

int main(void) {
  growing();
  fixed();
  return 0;
}
