// Bulk work on a graph's state. Counts have 64 bits on every platform.

void *memset(void *, int, size_t);

void milliner_clear(void *data, uint64_t bytes) { memset(data, 0, (size_t)bytes); }

// Each of the source's `rows` goes to the start of the same row of the target.
void milliner_copy_rows(char *target, uint64_t target_bytes, const char *source,
                        uint64_t source_bytes, uint64_t rows) {
  if (!source_bytes) return;
  size_t length = (size_t)source_bytes / (size_t)rows, room = (size_t)target_bytes / (size_t)rows;
  for (size_t row = 0; row < rows; row++) memcpy(target + row * room, source + row * length, length);
}
