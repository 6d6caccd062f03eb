// The thread pool.
//
// A loop is cut into chunks, and each thread gets a contiguous share of them: the same one each
// time, so that its data is still in that core's cache. A thread takes chunks from the front of
// its own share, then from the back of the others. The loop is over when every chunk is done, so a
// worker that is late or descheduled holds nothing up. A thread reads the loop's description only
// while it holds a chunk, and so never sees the next loop's half written.

enum {
  MAX_THREADS = 256,
  DYNAMIC_CHUNKS = 32,  // For each thread.
  SELFISH_MICROSECONDS = 20,
  WORKER_SPIN_MICROSECONDS = 200,
  CALLER_SPIN_MICROSECONDS = 1000,
  RECOUNT_MICROSECONDS = 1000,
};

typedef void task_function(void *context, int64_t start, int64_t stop);

struct share {
  uint8_t next, end;  // Chunks, counted from the share's first.
  uint16_t threads;   // Only workers below this number may take one.
};

enum presence { ABSENT, AWAKE, ASLEEP };

// Thread 0 is whichever caller holds the pool.
static struct thread {
  _Alignas(2 * CACHE_LINE) _Atomic struct share share;
  _Atomic enum presence presence;
  struct gate gate;
  thread_handle handle;
} threads[MAX_THREADS];

static struct {
  _Alignas(2 * CACHE_LINE) task_function *task;
  void *context;
  int64_t start;
  uint64_t chunk_size;
  uint32_t longer_chunks;  // So many chunks, the first, have one more iteration.
  uint32_t chunks_per_share;
  uint32_t float_mode;
  _Atomic uint32_t unfinished;
} loop;

static struct {
  _Alignas(2 * CACHE_LINE) atomic_int holder;  // A process id, since a fork inherits the value.
  int process;                                 // The one that the workers belong to.
  int prepared;                                // So many threads have a gate.
  int64_t first_count, next_count;             // When the cores were counted, and will be.
} pool;

static struct {
  _Alignas(2 * CACHE_LINE) atomic_int threads;
  atomic_int cores;
  atomic_int asked;  // Negative for a thread on each core, and 0 until it is first set.
  atomic_bool counted, stopping;
} settings;

// Use `count` threads from now on; the default if it is not positive.
void milliner_use_threads(int32_t count) {
  const char *text = getenv("MILLINER_NUM_THREADS");
  long wanted = count > 0 ? count : text ? strtol(text, NULL, 10) : 0;
  settings.asked = wanted < 1 ? -1 : wanted > MAX_THREADS ? MAX_THREADS : (int)wanted;
  settings.counted = false;
}

// A later caller may have cores that the first lacked, so the holder of the pool counts again: at
// first often, and then seldom enough to cost nothing.
static int threads_to_use(void) {
  int64_t now = milliner_nanoseconds(), longest = 1000 * RECOUNT_MICROSECONDS;
  bool afresh = !settings.counted;
  if (afresh || now >= pool.next_count) {
    if (afresh) settings.counted = true, pool.first_count = now;
    int64_t pause = (now - pool.first_count) / 16;
    pool.next_count = now + (pause < longest ? pause : longest);
    int cores = settings.cores = count_cores(afresh), asked = settings.asked;
    settings.threads = asked > 0 ? asked : cores > MAX_THREADS ? MAX_THREADS : cores;
  }
  return settings.threads;
}

static bool has_work(struct thread *self) {
  struct share share = self->share;
  return share.next < share.end || settings.stopping;
}

static bool loop_is_over(struct thread *self) { return (void)self, loop.unfinished == 0; }

// Spin, then sleep, until `ready` or woken. False if the thread has left the pool.
static inline bool await(struct thread *self, bool ready(struct thread *), uint32_t spin) {
  int64_t began = 0;
  for (uint32_t round = 0; !ready(self); round++) {
    if (round % 32 != 31) {
      relax();
      continue;
    }
    if (round == 31) began = milliner_nanoseconds();
    int64_t waited = milliner_nanoseconds() - began;
    // The thread that we wait for may be waiting for this very core.
    if (waited > 1000 * SELFISH_MICROSECONDS || settings.threads > settings.cores)
      yield_processor();
    if (waited < 1000 * spin) continue;

    bool stays = true;
    gate_lock(&self->gate);
    self->presence = ASLEEP;
    while (stays && self->presence == ASLEEP && !ready(self))
      stays = gate_wait(&self->gate) || self == threads || self->presence == AWAKE;
    self->presence = stays ? AWAKE : ABSENT;
    gate_unlock(&self->gate);
    return stays;
  }
  return true;
}

static void wake(struct thread *thread) {
  if (thread->presence != ASLEEP) return;
  gate_lock(&thread->gate);
  if (thread->presence == ASLEEP) thread->presence = AWAKE;
  gate_unlock(&thread->gate);
  gate_signal(&thread->gate);
}

// Run chunks of one share until it is empty. Returns how many threads share the loop.
static uint32_t drain(uint32_t owner, uint32_t self) {
  uint32_t done = 0;
  struct share seen = threads[owner].share;
  while (seen.next < seen.end && self < seen.threads) {
    struct share left = seen;
    uint32_t chunk = owner == self ? left.next++ : --left.end;
    if (!atomic_compare_exchange_weak(&threads[owner].share, &seen, left)) continue;

    chunk += owner * loop.chunks_per_share;
    bool longer = chunk < loop.longer_chunks;
    uint64_t start = loop.start + chunk * loop.chunk_size + (longer ? chunk : loop.longer_chunks);
    if (self && float_mode() != loop.float_mode) set_float_mode(loop.float_mode);
    loop.task(loop.context, (int64_t)start, (int64_t)(start + loop.chunk_size + longer));
    done++;
    seen = threads[owner].share;
  }
  if (done && atomic_fetch_sub(&loop.unfinished, done) == done && self) wake(threads);
  return seen.threads;
}

static void take_part(uint32_t self) {
  uint32_t count = drain(self, self);
  for (uint32_t step = 1; step < count && loop.unfinished; step++)
    drain(self + step < count ? self + step : self + step - count, self);
}

static void work(void *worker) {
  struct thread *self = worker;
  uint32_t cores_seen = 0;
  do {
    follow_cores(&cores_seen);
    take_part((uint32_t)(self - threads));
  } while (await(self, has_work, WORKER_SPIN_MICROSECONDS) && !settings.stopping);
}

// Take the pool, unless a loop is running on it. After a fork, forget the parent's workers.
static bool hold_pool(void) {
  int process = process_id(), holder = pool.holder;
  if (holder == process || !atomic_compare_exchange_strong(&pool.holder, &holder, process))
    return false;
  if (pool.process != process) {
    for (int n = 0; n < pool.prepared; n++) {
      threads[n].presence = ABSENT;
      threads[n].share = (struct share){0, 0, 0};
    }
    pool.process = process;
    pool.prepared = 0;
    settings.counted = false;
  }
  return true;
}

static void release_pool(void) { atomic_store_explicit(&pool.holder, 0, memory_order_release); }

// A worker that cannot be started leaves its share to the others.
static void summon(struct thread *worker) {
  wake(worker);
  if (worker->presence != ABSENT) return;
  worker->presence = AWAKE;
  if (!thread_start(&worker->handle, worker)) worker->presence = ABSENT;
}

// Run `task` over [start, stop). A loop inside or beside another runs on its own thread alone.
void milliner_parallel(task_function *task, void *context, int64_t start, int64_t stop,
                       int32_t dynamic, int32_t max_threads) {
  if (stop <= start) return;
  if (!settings.asked) milliner_use_threads(0);
  uint64_t trips = (uint64_t)stop - (uint64_t)start;
  int count = 1;
  if (settings.asked != 1 && max_threads > 1 && trips > 1 && hold_pool()) {
    count = threads_to_use();
    if (count > max_threads) count = max_threads;
    if ((uint64_t)count > trips) count = (int)trips;
    if (count <= 1) release_pool();
  }
  if (count <= 1) {
    task(context, start, stop);
    return;
  }
  for (; pool.prepared < count; pool.prepared++) gate_init(&threads[pool.prepared].gate);

  // Every share has as many chunks; with few iterations, the last are empty.
  uint32_t per_share = dynamic ? DYNAMIC_CHUNKS : 1;
  if (trips < (uint64_t)count * per_share) per_share = ((uint32_t)trips + count - 1) / count;
  uint32_t chunks = count * per_share;
  loop.task = task;
  loop.context = context;
  loop.start = start;
  loop.chunk_size = trips / chunks;
  loop.longer_chunks = (uint32_t)(trips % chunks);
  loop.chunks_per_share = per_share;
  loop.float_mode = float_mode();
  atomic_store_explicit(&loop.unfinished, chunks, memory_order_relaxed);
  struct share full = {0, (uint8_t)per_share, (uint16_t)count};
  for (int n = 0; n < count; n++)
    atomic_store_explicit(&threads[n].share, full, memory_order_release);
  atomic_thread_fence(memory_order_seq_cst);  // A worker sees its share, or we see it asleep.
  for (int n = 1; n < count; n++) summon(&threads[n]);

  take_part(0);
  while (loop.unfinished) await(threads, loop_is_over, CALLER_SPIN_MICROSECONDS);
  release_pool();
}

// At exit another thread may be inside a call; its workers then end with the process.
static void stop_workers(void) {
  if (!hold_pool()) return;
  settings.stopping = true;
  for (int n = 1; n < pool.prepared; n++) {
    if (threads[n].presence == ABSENT) continue;
    wake(&threads[n]);
    thread_join(threads[n].handle);
  }
}
