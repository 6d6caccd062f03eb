// Checks the promises of a built library, one for each name on the command line.
// The library's `f` gives y[i] = x[i] * i + 1.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), _exit(1)))

enum { SIZE = 1000 };

static void *library;
static int32_t (*f)(const float *, float *);
static void (*set_num_threads)(int32_t);

static void load(void) {
  CHECK(library = dlopen("./pack.so", RTLD_NOW));
  *(void **)&f = dlsym(library, "f");
  *(void **)&set_num_threads = dlsym(library, "pack_set_num_threads");
}

static void call(int seed) {
  float x[SIZE], y[SIZE];
  for (int i = 0; i < SIZE; i++) x[i] = (float)((seed + i) % 7), y[i] = -1;
  CHECK(f(x, y) == 0);
  for (int i = 0; i < SIZE; i++) CHECK(y[i] == x[i] * (float)i + 1);
}

static void *call_often(void *seed) {
  for (int n = 0; n < 500; n++) call((int)(intptr_t)seed + n);
  return NULL;
}

static atomic_int stop;

static void *call_until_stopped(void *unused) {
  while (!stop) call(1);
  return unused;
}

// How many threads there are, or with `state`, how many are in it.
static int count_threads(char state) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));) {
    char path[300], found = 0;
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
    FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
    if (!file) continue;
    count += fscanf(file, "%*d %*s %c", &found) == 1 && (!state || found == state);
    fclose(file);
  }
  closedir(tasks);
  return count;
}

static int settles_at(int count, char state) {
  for (int tries = 0; tries < 2000 && count_threads(state) != count; tries++) usleep(10000);
  return count_threads(state) == count;
}

static size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static long mapped_pages(void) {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%ld", &pages) == 1);
  fclose(file);
  return pages;
}

static atomic_long allocations;
static atomic_int memory_is_out;
void *__libc_malloc(size_t);

void *malloc(size_t size) {
  allocations++;
  return memory_is_out ? NULL : __libc_malloc(size);
}

static void concurrent_callers(void) {
  pthread_t callers[8];
  set_num_threads(3);
  for (intptr_t n = 0; n < 8; n++) CHECK(!pthread_create(&callers[n], NULL, call_often, (void *)n));
  for (int n = 0; n < 8; n++) pthread_join(callers[n], NULL);
}

static void more_threads_than_cores(void) {
  for (int threads = 1; threads <= 64; threads *= 2) {
    set_num_threads(threads);
    for (int n = 0; n < 50; n++) call(n);
    CHECK(count_threads(0) == threads);
  }
}

static void default_threads(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(!sched_setaffinity(0, sizeof one, &one));
  call(0);
  CHECK(count_threads(0) == 1);
  setenv("MILLINER_NUM_THREADS", "3", 1);
  set_num_threads(0);
  call(0);
  CHECK(count_threads(0) == 3);
}

static void idle_workers_sleep(void) {
  set_num_threads(4);
  for (int round = 0; round < 3; round++) {
    call(round);
    CHECK(settles_at(3, 'S'));
  }
}

static void forking(void) {
  pthread_t other;
  set_num_threads(3);
  CHECK(!pthread_create(&other, NULL, call_until_stopped, NULL));
  for (int n = 0; n < 50; n++) {
    int status, child = fork();
    if (child == 0) {
      call(n);
      CHECK(count_threads(0) == 3);
      exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    call(n);
  }
  stop = 1;
  pthread_join(other, NULL);
}

static void unloading(void) {
  size_t heap = 0;
  long pages = 0;
  mallopt(M_ARENA_MAX, 1);
  for (int n = -20; n < 1000; n++) {
    set_num_threads(3);
    call(n + 20);
    CHECK(!dlclose(library) && !dlopen("./pack.so", RTLD_NOW | RTLD_NOLOAD));
    if (n == 0) heap = heap_bytes(), pages = mapped_pages();
    if (n == 999) CHECK(heap_bytes() <= heap + 4096 && mapped_pages() <= pages + 256);
    load();
  }
  CHECK(settles_at(1, 0));
}

static void exit_during_a_call(void) {
  pthread_t others[2];
  set_num_threads(3);
  for (int n = 0; n < 2; n++) CHECK(!pthread_create(&others[n], NULL, call_until_stopped, NULL));
  usleep(20000);
}

static void no_allocation_once_warm(void) {
  set_num_threads(1);
  call(0);
  long before = allocations;
  CHECK(before > 0);
  call_often(NULL);
  CHECK(allocations == before);
  // Each further thread needs, once, its own tile and its own start-up.
  set_num_threads(2);
  call_often(NULL);
  CHECK(allocations <= before + 2);
}

static void out_of_memory(void) {
  float x[SIZE] = {0}, y[SIZE];
  memory_is_out = 1;
  CHECK(f(x, y) == 2);
  memory_is_out = 0;
  call(0);
}

static void floating_point_mode(void) {
  float x[SIZE], y[SIZE];
  set_num_threads(3);
  call(0);
  fesetround(FE_UPWARD);
  for (int n = 0; n < 200; n++) {
    for (int i = 0; i < SIZE; i++) x[i] = 1e-20f;
    CHECK(f(x, y) == 0 && fegetround() == FE_UPWARD);
    for (int i = 1; i < SIZE; i++) CHECK(y[i] > 1);
  }
}

int main(int count, char **arguments) {
#define PROMISE(name) if (count == 2 && !strcmp(arguments[1], #name)) return load(), name(), 0
  PROMISE(concurrent_callers);
  PROMISE(more_threads_than_cores);
  PROMISE(default_threads);
  PROMISE(idle_workers_sleep);
  PROMISE(forking);
  PROMISE(unloading);
  PROMISE(exit_during_a_call);
  PROMISE(no_allocation_once_warm);
  PROMISE(out_of_memory);
  PROMISE(floating_point_mode);
  return 2;
}
