// Calls a library on a pretended system, and prints how many threads it has after each call.
//
// The arguments are a folder that stands for the root, the main thread's affinity, and that of
// each caller in turn, in hexadecimal.

#define _GNU_SOURCE
#include <dirent.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pack.hat"

enum { HERE = -100 };

static char **arguments;
static const char *own_mask;
static atomic_int widened;  // Workers that have been given more than one core.

int open(const char *path, int flags, ...) {
  char moved[8192];
  snprintf(moved, sizeof moved, "%s%s", arguments[1], path);
  return (int)syscall(SYS_openat, HERE, moved, flags);
}

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t *mask) {
  memset(mask, 0, size);
  *(unsigned char *)mask = (unsigned char)strtol(thread ? arguments[2] : own_mask, NULL, 16);
  return 0;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *mask) {
  widened += !thread && CPU_COUNT_S(size, mask) > 1;
  return 0;
}

static int count_threads(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

static void call(const char *mask) {
  static float x[1000], y[1000];
  own_mask = mask;
  usleep(2000);
  f(x, y);
  int threads = count_threads();
  for (int tries = 0; widened < threads - 1; tries++, usleep(1000))
    if (tries == 20000) exit(1);
  printf("%d\n", threads);
}

int main(int count, char **given) {
  arguments = given;
  if (count == 3) call(arguments[2]);
  for (int n = 3; n < count; n++) call(arguments[n]);
  return 0;
}
