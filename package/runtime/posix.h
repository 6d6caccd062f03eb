// What the runtime needs of Linux, Android, macOS and iOS.

struct timespec {
  long seconds, nanoseconds;
};

// The two opaque fields are as large as any of these systems needs.
struct gate {
  _Alignas(16) char mutex[64], condition[64];
};

typedef uintptr_t thread_handle;

int pthread_create(thread_handle *, const void *, void *(*)(void *), void *);
int pthread_join(thread_handle, void **);
thread_handle pthread_self(void);
int pthread_sigmask(int, const void *, void *);
int pthread_mutex_init(void *, const void *);
int pthread_mutex_lock(void *);
int pthread_mutex_unlock(void *);
int pthread_cond_init(void *, const void *);
int pthread_cond_wait(void *, void *);
int pthread_cond_signal(void *);
int sigfillset(void *);
int sched_yield(void);
int clock_gettime(int, struct timespec *);
int getpid(void);
long sysconf(int);
long write(int, const void *, size_t);
int vsnprintf(char *, size_t, const char *, va_list);

#ifdef __APPLE__
enum { CLOCK_MONOTONIC = 6, SIG_SETMASK = 3, SC_NPROCESSORS_ONLN = 58 };
#else
enum { CLOCK_MONOTONIC = 1, SIG_SETMASK = 2 };
#endif

static void unload(void);
static void work(void *worker);

__attribute__((destructor)) static void on_unload(void) { unload(); }
static void expect_unload(void) {}

static int process_id(void) { return getpid(); }
static uintptr_t thread_id(void) { return pthread_self(); }
static void yield_processor(void) { sched_yield(); }
static void write_error(const char *text, size_t size) { write(2, text, size); }

int64_t milliner_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.seconds * 1000000000 + now.nanoseconds;
}

static void gate_init(struct gate *gate) {
  pthread_mutex_init(gate->mutex, NULL);
  pthread_cond_init(gate->condition, NULL);
}

static void gate_lock(struct gate *gate) { pthread_mutex_lock(gate->mutex); }
static void gate_unlock(struct gate *gate) { pthread_mutex_unlock(gate->mutex); }
static void gate_signal(struct gate *gate) { pthread_cond_signal(gate->condition); }

// False if the thread has waited so long that it should leave, which here it never has.
static bool gate_wait(struct gate *gate) {
  pthread_cond_wait(gate->condition, gate->mutex);
  return true;
}

static void *thread_main(void *worker) {
  work(worker);
  return NULL;
}

// Workers block all signals, which are the program's business and not ours.
static bool thread_start(thread_handle *thread, void *worker) {
  uint64_t all[16], before[16];
  sigfillset(all);
  pthread_sigmask(SIG_SETMASK, all, before);
  bool started = pthread_create(thread, NULL, thread_main, worker) == 0;
  pthread_sigmask(SIG_SETMASK, before, NULL);
  return started;
}

static void thread_join(thread_handle thread) { pthread_join(thread, NULL); }
