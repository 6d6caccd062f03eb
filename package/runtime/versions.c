// Which version of a portable library runs. `package/versions.py` writes the table.

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

char *getenv(const char *);
int32_t milliner_cpu_has(uint32_t word, uint32_t mask);
__attribute__((format(printf, 1, 2))) void milliner_complain(const char *format, ...);

enum { FEATURE_WORDS = 6, ONLY_A_CAP = -1 };

// The least come first, then the names that are only caps, and last an empty name.
extern const struct version {
  char name[64];
  uint32_t needs[FEATURE_WORDS];
  int32_t code;  // Several versions may have the same.
} milliner_versions[];

static const struct version *_Atomic chosen;

static bool is_same(const char *a, const char *b) {
  while (*a && *a == *b) a++, b++;
  return *a == *b;
}

static const struct version *cap_of_user(void) {
  const char *name = getenv("MILLINER_TARGET");
  if (!name || !*name) return 0;
  for (const struct version *each = milliner_versions; *each->name; each++)
    if (is_same(each->name, name)) return each;
  milliner_complain("milliner: ignoring MILLINER_TARGET=%s, which is no name like %s\n", name,
                    milliner_versions->name);
  return 0;
}

static bool can_run(const struct version *version) {
  for (uint32_t word = 0; word < FEATURE_WORDS; word++)
    if (version->needs[word] && !milliner_cpu_has(word, version->needs[word])) return false;
  return version->code != ONLY_A_CAP;
}

static bool is_within(const struct version *version, const struct version *cap) {
  for (int word = 0; cap && word < FEATURE_WORDS; word++)
    if (version->needs[word] & ~cap->needs[word]) return false;
  return true;
}

// If none can run it is the least, whose functions then say so.
#ifndef _WIN32
__attribute__((constructor))
#endif
static void choose(void) {
  if (chosen) return;
  const struct version *cap = cap_of_user(), *best = 0, *none = 0;
  for (const struct version *each = milliner_versions; *each->name; each++)
    if (can_run(each) && (!best || (best != cap && is_within(each, cap)))) best = each;
  atomic_compare_exchange_strong(&chosen, &none, best ? best : milliner_versions);
}

int32_t milliner_version(void) { return choose(), chosen->code; }
const char *milliner_target(void) { return choose(), chosen->name; }
