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

// Undo a scatter: put the `old` rows back. An index that was out of range had gone on as 0.
void milliner_restore_rows(char *target, uint64_t target_bytes, const char *old, uint64_t old_bytes,
                           const int64_t *indices, uint64_t index_bytes) {
  if (!target_bytes || !old_bytes) return;
  size_t count = (size_t)index_bytes / sizeof *indices, length = (size_t)old_bytes / count;
  int64_t rows = (int64_t)((size_t)target_bytes / length);
  for (size_t at = 0; at < count; at++) {
    int64_t row = indices[at] < 0 ? indices[at] + rows : indices[at];
    memcpy(target + (row >= 0 && row < rows ? (size_t)row : 0) * length, old + at * length, length);
  }
}
