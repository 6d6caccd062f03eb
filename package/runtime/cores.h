// Which cores the process may use.
//
// `count_cores` is for the holder of the pool, and starts over if `afresh`. A worker calls
// `follow_cores` with a number of its own, at first 0.

#if defined(_WIN32)

static int count_cores(bool afresh) {
  uint64_t process, system;
  (void)afresh;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &process, &system) || !process) return 1;
  return __builtin_popcountll(process);
}

static void follow_cores(uint32_t *seen) { (void)seen; }

#elif defined(__APPLE__)

static int count_cores(bool afresh) { return (void)afresh, (int)sysconf(SC_NPROCESSORS_ONLN); }
static void follow_cores(uint32_t *seen) { (void)seen; }

#else

int sched_getaffinity(int, size_t, void *);
int sched_setaffinity(int, size_t, const void *);
int open(const char *, int, ...);
long read(int, void *, size_t);
int close(int);

enum { MASK_WORDS = 256, NO_QUOTA = INT32_MAX, READ_ONLY_CLOSE_ON_EXEC = 02000000 };

// Reads the start of the file that `format` names. False if there is no such file or folder.
__attribute__((format(printf, 3, 4))) static bool read_text(char *text, size_t room,
                                                            const char *format, ...) {
  static char path[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(path, sizeof path, format, arguments);
  va_end(arguments);
  int file = open(path, READ_ONLY_CLOSE_ON_EXEC);
  size_t size = 0;
  for (long more; file >= 0 && (more = read(file, text + size, room - 1 - size)) > 0;) size += more;
  text[size] = 0;
  if (file >= 0) close(file);
  return file >= 0;
}

// Ends `text` at its first `separator`, and returns what follows.
static char *cut(char *text, char separator) {
  while (*text && *text != separator) text++;
  if (*text) *text++ = 0;
  return text;
}

static bool lists_cpu(const char *list) {
  for (const char *at = list; *at; at++)
    if ((at == list || at[-1] == ',') && at[0] == 'c' && at[1] == 'p' && at[2] == 'u' &&
        (!at[3] || at[3] == ','))
      return true;
  return false;
}

#define CGROUP "/sys/fs/cgroup/%s%.*s"

// The least of `cores` and the quotas of a cgroup and those above it. Version 2 has no `mount`.
static int within_quotas(int cores, const char *mount, const char *path) {
  char text[64], *rest;
  // A container may have only its own part of the tree mounted, which drops the path's start.
  while (*path && (*path != '/' || !read_text(text, sizeof text, CGROUP, mount, -1, path))) path++;
  for (int end = 0; end == 0 || path[end - 1]; end++) {
    if (path[end] && path[end] != '/') continue;
    const char *file = *mount ? "cpu.cfs_quota_us" : "cpu.max";
    read_text(text, sizeof text, CGROUP "/%s", mount, end, path, file);
    long quota = strtol(text, &rest, 10);
    if (*mount) read_text(rest = text, sizeof text, CGROUP "/cpu.cfs_period_us", mount, end, path);
    long period = strtol(rest, NULL, 10);
    if (quota > 0 && period > 0 && (quota - 1) / period < cores) cores = (quota - 1) / period + 1;
  }
  return cores;
}

// The cores' worth of time that the process is given. Each line is ID:CONTROLLERS:PATH.
static int quota_cores(void) {
  static char lines[16384];
  read_text(lines, sizeof lines, "/proc/self/cgroup");
  int cores = within_quotas(NO_QUOTA, "", "");
  for (char *line = lines, *next; *line; line = next) {
    next = cut(line, '\n');
    char *controllers = cut(line, ':'), *path = cut(controllers, ':');
    if (!*controllers || lists_cpu(controllers)) cores = within_quotas(cores, controllers, path);
    if (lists_cpu(controllers)) cores = within_quotas(cores, "cpu", path);
  }
  return cores;
}

// Here only threads have an affinity. That of the process is all that the main thread and the
// callers have been seen to have.
static struct {
  _Atomic uint32_t mask[MASK_WORDS], version;
  int quota, cores;
} affinity;

static int count_cores(bool afresh) {
  uint32_t caller[MASK_WORDS] = {0}, first[MASK_WORDS] = {0};
  sched_getaffinity(0, sizeof caller, caller);
  sched_getaffinity(process_id(), sizeof first, first);
  if (afresh) affinity.quota = quota_cores();
  bool changed = false;
  for (int word = 0; word < MASK_WORDS; word++) {
    uint32_t before = affinity.mask[word], now = caller[word] | first[word] | (afresh ? 0 : before);
    if (now == before) continue;
    affinity.mask[word] = now;
    affinity.cores += __builtin_popcount(now) - __builtin_popcount(before);
    changed = true;
  }
  if (changed) affinity.version++;
  return affinity.cores < affinity.quota ? affinity.cores : affinity.quota;
}

// A thread starts with the affinity of its creator, which may be pinned to one core.
static void follow_cores(uint32_t *seen) {
  if (*seen == affinity.version) return;
  *seen = affinity.version;
  uint32_t mask[MASK_WORDS];
  for (int word = 0; word < MASK_WORDS; word++) mask[word] = affinity.mask[word];
  sched_setaffinity(0, sizeof mask, mask);
}

#endif
