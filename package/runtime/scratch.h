// Scratch memory: blocks that are borrowed, given back and kept until the library is unloaded.
//
// Sizes are rounded up to a class, four to each doubling, and each class has a list that only
// grows. There are no locks, so a fork at any moment leaves the child with lists that work.
//
// A request takes the smallest idle block that is large enough, so a call at smaller sizes than an
// earlier one allocates nothing. A new block replaces an idle smaller one, whose work it can do, so
// calls at ever larger sizes leave no trail of outgrown blocks.

enum { MAX_BLOCKS = 2048, SIZE_CLASSES = 4 * 64, SMALLEST_BLOCK = 1024 };

// `busy` has a cache line to itself, since other threads read the rest as they search.
static struct block {
  struct block *next;
  void *data;
  _Atomic uintptr_t last_user;
  atomic_bool vacant;  // It was replaced: it has no data, and stays busy until it gets some.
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

static struct block *claim_in(struct block *list, uintptr_t self) {
  // The block that this thread had last may still be in its cache.
  for (struct block *block = list; block; block = block->next)
    if (block->last_user == self && claim(block)) return block;
  for (struct block *block = list; block; block = block->next)
    if (claim(block)) {
      block->last_user = self;
      return block;
    }
  return NULL;
}

static void free_one_below(int size_class, uintptr_t self) {
  struct block *block = NULL;
  while (!block && size_class--) block = claim_in(size_classes[size_class], self);
  if (!block) return;
  free(label_of(block->data)->allocation);
  block->vacant = true;
}

// A busy entry in `list`, or null if the table is full.
static struct block *new_entry(struct block *_Atomic *list) {
  for (struct block *block = *list; block; block = block->next)
    if (block->vacant && atomic_exchange(&block->vacant, false)) return block;
  unsigned position = block_count < MAX_BLOCKS ? block_count++ : MAX_BLOCKS;
  if (position >= MAX_BLOCKS) return NULL;
  struct block *block = &blocks[position];
  block->busy = true;
  block->next = *list;
  while (!atomic_compare_exchange_weak(list, &block->next, block)) continue;
  return block;
}

static void *allocate(size_t size, int size_class, uintptr_t self) {
  void *allocation = malloc(size + sizeof(struct label) + CACHE_LINE);
  if (!allocation) return NULL;
  void *data = (void *)(((uintptr_t)allocation + sizeof(struct label) + CACHE_LINE) & -CACHE_LINE);
  struct block *block = new_entry(&size_classes[size_class]);
  *label_of(data) = (struct label){allocation, block};
  if (!block) return data;
  block->data = data;
  block->last_user = self;
  free_one_below(size_class, self);
  expect_unload();
  return data;
}

// At least `bytes` bytes on a cache line's boundary, or null.
void *milliner_acquire(uint64_t bytes) {
  if (bytes > SIZE_MAX / 2) return NULL;
  uint64_t last = (bytes < SMALLEST_BLOCK ? SMALLEST_BLOCK : bytes) - 1;
  int shift = 61 - __builtin_clzll(last);
  uint64_t quarters = (last >> shift) + 1;  // From 5 to 8.
  int size_class = 4 * shift + (int)quarters - 5;
  uintptr_t self = thread_id();
  for (int larger = size_class; larger < SIZE_CLASSES; larger++) {
    struct block *block = claim_in(size_classes[larger], self);
    if (block) return block->data;
  }
  return allocate((size_t)(quarters << shift), size_class, self);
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
