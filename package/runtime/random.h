// What keys a graph's random numbers: the package's seed, and a count of the calls since it was set.

static atomic_uint seed_words[2];  // Not every processor has 64-bit atomics.
static atomic_uintptr_t random_calls;

void milliner_use_seed(uint64_t seed) {
  seed_words[0] = (uint32_t)seed;
  seed_words[1] = (uint32_t)(seed >> 32);
  random_calls = 0;
}

void milliner_next_random_state(uint64_t *state) {
  state[0] = (uint64_t)seed_words[1] << 32 | seed_words[0];
  state[1] = random_calls++;
}
