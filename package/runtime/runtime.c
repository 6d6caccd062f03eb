// The support code in every package. It is freestanding, so that one compiler builds it for every
// platform without that platform's headers, and one unit, so that only `milliner_*` is visible.

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

void *malloc(size_t);
void *memcpy(void *, const void *, size_t);
void free(void *);
char *getenv(const char *);
long strtol(const char *, char **, int);
_Noreturn void abort(void);

#ifdef _WIN32
#include "windows.h"
#else
#include "posix.h"
#endif

#include "arithmetic.h"
#include "cores.h"
#include "cpu.h"
#include "pool.h"
#include "random.h"
#include "report.h"
#include "scratch.h"
#include "state.h"
#include "debug.h"

void (*_Atomic milliner_on_unload)(void);  // For `weights.c`, which few packages have.

static void unload(void) {
  stop_workers();
  free_scratch();
  if (milliner_on_unload) milliner_on_unload();
}
