// Calls the graphs of test_open_sizes.py. It is linked with --wrap for malloc and free.
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sized.hat"

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static long allocations, alive, refused = -1;
static size_t allocated_bytes;

void *__real_malloc(size_t);
void __real_free(void *);

void *__wrap_malloc(size_t bytes) {
  if (allocations++ == refused) return NULL;
  alive++;
  allocated_bytes += bytes;
  return __real_malloc(bytes);
}

void __wrap_free(void *data) {
  alive -= data != NULL;
  __real_free(data);
}

// Zeros that end at a forbidden page. With no bytes, any access is a fault.
static void *guarded(int64_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), room = ((size_t)bytes + page - 1) / page * page;
  char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED && !mprotect(start + page, room, PROT_READ | PROT_WRITE));
  return start + page + room - bytes;
}

// -2, -1, 0, 1, 2, -2 and so on.
static float *waves(int64_t count) {
  float *values = guarded(4 * count);
  for (int64_t n = 0; n < count; n++) values[n] = (float)(n % 5 - 2);
  return values;
}

static void broadcasts(void) {
  static const int64_t sizes[][3] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 1}, {37, 37, 37}, {1, 9, 9}, {9, 1, 9}};
  for (int each = 0; each < 6; each++) {
    int64_t n = sizes[each][0], m = sizes[each][1], *shape = guarded(16);
    CHECK(plus_shapes(n, m, shape) == MILLINER_OK && shape[0] == sizes[each][2] && shape[1] == 3);
    float *x = waves(3 * n), *y = waves(3 * m), *sum = guarded(12 * shape[0]);
    CHECK(plus(n, m, x, y, sum) == MILLINER_OK);
    for (int64_t at = 0; at < 3 * shape[0]; at++) CHECK(sum[at] == x[at % (3 * n)] + y[at % (3 * m)]);
  }
}

static void bad_sizes(void) {
  void *none = guarded(0);
  const int64_t large = (int64_t)1 << 32;
  const int64_t sizes[][2] = {{-1, -1}, {1, -1}, {INT64_MIN, 1}, {2, 3}, {0, 2}, {INT64_MAX, 1},
                              {large << 8, 1}, {UINT64_MAX / 3 + 1, 1}};
  for (int each = 0; each < 8; each++) {
    CHECK(plus(sizes[each][0], sizes[each][1], none, none, none) == MILLINER_BAD_SIZE);
    CHECK(plus_shapes(sizes[each][0], sizes[each][1], none) == MILLINER_BAD_SIZE);
  }
  CHECK(pairs(3, 5, none, none) == MILLINER_BAD_SIZE);
  CHECK(pairs(large, large, none, none) == MILLINER_BAD_SIZE);  // The product wraps to 0.
  CHECK(pairs(-2, -2, none, none) == MILLINER_BAD_SIZE);
  CHECK(pairs(0, 7, none, none) == MILLINER_OK);
  CHECK(layers(0, none, none) == MILLINER_BAD_SIZE && layers(201, none, none) == MILLINER_BAD_SIZE);
  CHECK(positives(-1, none, none, none, none, none, none) == MILLINER_BAD_SIZE);
  CHECK(allocations == 0);
}

static void allocated_outputs(void) {
  float *values, *found;
  int64_t count, same, shapes[2];
  CHECK(positives_shapes(9, shapes, shapes + 1) == MILLINER_OK && shapes[0] == -1 && shapes[1] == -1);
  for (int64_t n = 0; n <= 10; n += 5) {
    CHECK(positives(n, waves(n), waves(3), &values, &count, &found, &same) == MILLINER_OK);
    CHECK(count == n / 5 * 2 && same == count && values && found);
    for (int64_t at = 0; at < count; at++) CHECK(values[at] == at % 2 + 1 && found[at] == at % 2 - 1);
    sized_free(values);
    sized_free(found);
  }
  sized_free(NULL);

  long before = alive;
  float *x = waves(10), *table = waves(3);
  for (int later = 0; later < 2; later++) {
    refused = allocations + later;
    CHECK(positives(10, x, table, &values, &count, &found, &same) == MILLINER_OUT_OF_MEMORY);
    CHECK(!values && !found && alive == before);
  }
  x[0] = 3;
  CHECK(positives(10, x, table, &values, &count, &found, &same) == MILLINER_INDEX_OUT_OF_RANGE);
  CHECK(!values && !found && alive == before);
}

static void branches_and_loops(void) {
  bool yes = true, no = false;
  float *total = guarded(4);
  CHECK(either(4, 4, &yes, waves(4), waves(4), total) == MILLINER_OK && *total == -4);
  CHECK(either(4, 3, &no, waves(4), guarded(0), total) == MILLINER_OK && *total == -2);
  CHECK(either(4, 3, &yes, guarded(0), guarded(0), total) == MILLINER_BAD_SIZE);

  int64_t steps = 4;
  CHECK(prefixes(2, &steps, waves(2), total) == MILLINER_OK && *total == -8);
  long warm = allocations;
  steps = INT64_MAX;  // The fifth step fails, and so must end the loop.
  for (int call = 0; call < 9; call++) CHECK(prefixes(2, &steps, waves(2), total) == MILLINER_BAD_SIZE);
  CHECK(allocations == warm);
}

static void scratch(void) {
  float *x = waves(200 * 64), *y = guarded(4 * 200 * 64);
  CHECK(layers(200, x, y) == MILLINER_OK && allocations > 0);
  // The runtime rounds a block up by a quarter at most, and puts a label before it.
  CHECK(allocated_bytes <= MOST_SCRATCH * 1.25 + 1200.0 * allocations);
  long warm = allocations;
  for (int64_t n = 200; n > 0; n--) {
    CHECK(layers(n, x + (200 - n) * 64, y + (200 - n) * 64) == MILLINER_OK);
    CHECK(fabsf(y[200 * 64 - 1] - 1) < 1e-5f);
  }
  CHECK(allocations == warm);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  sized_set_num_threads(1);
#define CASE(name) if (!strcmp(arguments[1], #name)) return name(), 0
  CASE(broadcasts);
  CASE(bad_sizes);
  CASE(allocated_outputs);
  CASE(branches_and_loops);
  CASE(scratch);
  return 1;
}
