// Weights that lie outside the library. `package/weights.py` describes their file.
//
// Every source that is accepted holds the same bytes, so one may replace another during a call. The
// old one stays mapped until no call is running. There are no locks, so a fork can come at any time.

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void *malloc(size_t);
void *memcpy(void *, const void *, size_t);
void free(void *);

enum { OK = 0, OUT_OF_MEMORY = 2, BAD_WEIGHTS = 7 };  // As in `Status`.
enum { HEADER_WORDS = 8, SIZE_WORD = 2, CLOSED = INT32_MIN };

// The build supplies these two: how the file starts and ends, and its name.
extern const uint64_t milliner_weights_header[HEADER_WORDS];
extern const char milliner_weights_name[];
extern void (*_Atomic milliner_on_unload)(void);

#include "mapping.h"

struct source {
  const char *data;
  bool is_mapped;
  struct source *next;
};

static struct source *_Atomic current, *_Atomic retired;
static atomic_int calls;

static uint64_t file_size(void) { return milliner_weights_header[SIZE_WORD]; }

static bool is_ours(const void *data) {
  const uint64_t *first = data, *last = first + file_size() / sizeof *first - HEADER_WORDS;
  for (int word = 0; word < HEADER_WORDS; word++)
    if (first[word] != milliner_weights_header[word] || last[word] != first[word]) return false;
  return true;
}

static void retire(struct source *source) {
  if (!source) return;
  source->next = retired;
  while (!atomic_compare_exchange_weak(&retired, &source->next, source)) continue;
}

static void release_retired(void) {
  struct source *source = atomic_exchange(&retired, NULL);
  bool is_idle = calls <= 0;
  for (struct source *next; source; source = next) {
    next = source->next;
    if (!is_idle) {
      retire(source);
      continue;
    }
    if (source->is_mapped) unmap_file(source->data, file_size());
    free(source);
  }
}

// At exit another thread may be inside a call, and keeps the weights.
static void release_all(void) {
  if (!atomic_compare_exchange_strong(&calls, &(int){0}, CLOSED)) return;
  retire(atomic_exchange(&current, NULL));
  release_retired();
  calls -= CLOSED;
}

static int32_t adopt(const void *data, bool is_mapped) {
  if (!data) return BAD_WEIGHTS;
  bool fits = is_ours(data);
  struct source *source = fits ? malloc(sizeof *source) : NULL;
  if (!source) {
    if (is_mapped) unmap_file(data, file_size());
    return fits ? OUT_OF_MEMORY : BAD_WEIGHTS;
  }
  *source = (struct source){data, is_mapped, NULL};
  milliner_on_unload = release_all;
  retire(atomic_exchange(&current, source));
  release_retired();
  return OK;
}

int32_t milliner_load_weights(const char *path) {
  return path ? adopt(map_file(path, file_size()), true) : BAD_WEIGHTS;
}

int32_t milliner_use_weights(const void *data, uint64_t bytes) {
  bool is_aligned = (uintptr_t)data % sizeof(uint64_t) == 0;
  return is_aligned && bytes == file_size() ? adopt(data, false) : BAD_WEIGHTS;
}

// Also as the library loads: later, the process may have left the folder, or a build replaced it.
ON_LOAD static void look_beside(void) {
  for (int place = 0; place < PLACES && !current; place++)
    adopt(map_beside(place, milliner_weights_name, file_size()), true);
}

// Whether there are weights. Either way, the call ends with `milliner_drop_weights`.
int32_t milliner_hold_weights(void) {
  calls++;
  while (calls < 0) continue;
  look_beside();
  return current != NULL;
}

void milliner_drop_weights(void) { calls--; }

const void *milliner_weights_at(const uint64_t *offset) { return current->data + *offset; }
