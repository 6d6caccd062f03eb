// Scratch memory: blocks that are borrowed, given back and kept until the library is unloaded.
//
// Sizes are rounded up to a class, four to each doubling, and each class has a list that only
// grows. There are no locks, so a fork at any moment leaves the child with lists that work.

enum { MAX_BLOCKS = 2048, SIZE_CLASSES = 4 * 64, SMALLEST_BLOCK = 1024 };

// `busy` has a cache line to itself, since other threads read the rest as they search.
static struct block {
  struct block *next;
  void *data;
  _Atomic uintptr_t last_user;
  _Alignas(CACHE_LINE) atomic_bool busy;
} blocks[MAX_BLOCKS];

static atomic_uint block_count;
static struct block *_Atomic size_classes[SIZE_CLASSES];

// This sits just before the data. A block that the table had no room for has no `block`.
struct label {
  void *allocation;
  struct block *block;
};

static struct label *label_of(void *data) { return (struct label *)data - 1; }

static bool claim(struct block *block) {
  return !block->busy && !atomic_exchange(&block->busy, true);
}

static void *allocate(size_t size, struct block *_Atomic *list, uintptr_t self) {
  void *allocation = malloc(size + sizeof(struct label) + CACHE_LINE);
  if (!allocation) return NULL;
  void *data = (void *)(((uintptr_t)allocation + sizeof(struct label) + CACHE_LINE) & -CACHE_LINE);
  unsigned position = block_count < MAX_BLOCKS ? block_count++ : MAX_BLOCKS;
  struct block *block = position < MAX_BLOCKS ? &blocks[position] : NULL;
  *label_of(data) = (struct label){allocation, block};
  if (!block) return data;
  block->busy = true;
  block->data = data;
  block->last_user = self;
  block->next = *list;
  while (!atomic_compare_exchange_weak(list, &block->next, block)) continue;
  expect_unload();
  return data;
}

// At least `bytes` bytes on a cache line's boundary, or null.
void *milliner_acquire(uint64_t bytes) {
  if (bytes > SIZE_MAX / 2) return NULL;
  uint64_t last = (bytes < SMALLEST_BLOCK ? SMALLEST_BLOCK : bytes) - 1;
  int shift = 61 - __builtin_clzll(last);
  uint64_t quarters = (last >> shift) + 1;  // From 5 to 8.
  int own = 4 * shift + (int)quarters - 5;

  // The smallest free block that is large enough, so that a smaller call allocates nothing.
  uintptr_t self = thread_id();
  for (int size = own; size < SIZE_CLASSES; size++) {
    // The block that this thread had last may still be in its cache.
    for (struct block *block = size_classes[size]; block; block = block->next)
      if (block->last_user == self && claim(block)) return block->data;
    for (struct block *block = size_classes[size]; block; block = block->next)
      if (claim(block)) {
        block->last_user = self;
        return block->data;
      }
  }
  return allocate((size_t)(quarters << shift), &size_classes[own], self);
}

void milliner_release(void *data) {
  if (!data) return;
  struct label *label = label_of(data);
  if (label->block)
    atomic_store_explicit(&label->block->busy, false, memory_order_release);
  else
    free(label->allocation);
}

// An output whose size the data decides. Even an empty one gets an address.
int32_t milliner_hand_over(void **slot, const void *data, uint64_t bytes) {
  *slot = bytes < SIZE_MAX ? malloc(bytes + 1) : NULL;
  if (*slot) memcpy(*slot, data, (size_t)bytes);
  return *slot != NULL;
}

void milliner_free(void *data) { free(data); }

void milliner_take_back(void **slot) {
  free(*slot);
  *slot = NULL;
}

// At exit another thread may be inside a call, and keeps what it has.
static void free_scratch(void) {
  for (int size = 0; size < SIZE_CLASSES; size++)
    for (struct block *block = size_classes[size]; block; block = block->next)
      if (claim(block)) free(label_of(block->data)->allocation);
}
