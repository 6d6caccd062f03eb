// Mapping a file to read, by its path or from beside this code. Each function gives null unless the
// file has exactly `size` bytes. `map_beside` tries one of the `PLACES` where the code may be.

static size_t length_of(const char *text) {
  size_t length = 0;
  while (text[length]) length++;
  return length;
}

#ifdef _WIN32

#define IMPORT __declspec(dllimport)
IMPORT void *CreateFileW(const wchar_t *, uint32_t, uint32_t, void *, uint32_t, uint32_t, void *);
IMPORT int GetFileSizeEx(void *, uint64_t *);
IMPORT void *CreateFileMappingW(void *, void *, uint32_t, uint32_t, uint32_t, const wchar_t *);
IMPORT void *MapViewOfFile(void *, uint32_t, uint32_t, uint32_t, size_t);
IMPORT int UnmapViewOfFile(const void *);
IMPORT int CloseHandle(void *);
IMPORT int GetModuleHandleExA(uint32_t, const void *, void **);
IMPORT uint32_t GetModuleFileNameW(void *, wchar_t *, uint32_t);
IMPORT int MultiByteToWideChar(uint32_t, uint32_t, const char *, int, wchar_t *, int);

#define ON_LOAD  // A module's path is absolute, and its file cannot be replaced.
enum { PLACES = 1, LONGEST_PATH = 32768 };

// `path` has room for the longest, and its first `length` characters go before the UTF-8 `rest`.
static const void *map_joined(wchar_t *path, size_t length, const char *rest, uint64_t size) {
  enum { UTF_8 = 65001, SHARE_READ_AND_DELETE = 5, OPEN_EXISTING = 3 };
  enum { PAGE_READONLY = 2, FILE_MAP_READ = 4 };
  const uint32_t GENERIC_READ = 1u << 31;
  if (length + length_of(rest) >= LONGEST_PATH) return NULL;
  if (!MultiByteToWideChar(UTF_8, 0, rest, -1, path + length, (int)(LONGEST_PATH - length)))
    return NULL;
  void *file = CreateFileW(path, GENERIC_READ, SHARE_READ_AND_DELETE, NULL, OPEN_EXISTING, 0, NULL);
  if (file == (void *)-1) return NULL;
  uint64_t found;
  bool fits = GetFileSizeEx(file, &found) && found == size;
  void *mapping = fits ? CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
  void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
  if (mapping) CloseHandle(mapping);
  CloseHandle(file);
  return data;
}

static const void *map_file(const char *path, uint64_t size) {
  wchar_t *wide = malloc(LONGEST_PATH * sizeof *wide);
  const void *data = wide ? map_joined(wide, 0, path, size) : NULL;
  free(wide);
  return data;
}

static const void *map_beside(int place, const char *name, uint64_t size) {
  enum { FROM_ADDRESS_WITH_NO_REFERENCE = 6 };
  void *module;
  (void)place;
  if (!GetModuleHandleExA(FROM_ADDRESS_WITH_NO_REFERENCE, name, &module)) return NULL;
  wchar_t *path = malloc(LONGEST_PATH * sizeof *path);
  size_t length = path ? GetModuleFileNameW(module, path, LONGEST_PATH) : 0;
  while (length && path[length - 1] != '\\') length--;
  const void *data = length ? map_joined(path, length, name, size) : NULL;
  free(path);
  return data;
}

static void unmap_file(const void *data, uint64_t size) { (void)size, UnmapViewOfFile(data); }

#else

int open(const char *, int, ...);
int close(int);
long lseek(int, long, int);
void *mmap(void *, size_t, int, int, int, long);
int munmap(void *, size_t);
char *realpath(const char *, char *);

#define ON_LOAD __attribute__((constructor))
enum { PLACES = 2 };  // Beside the name that was opened; and if that is a link, beside its target.
enum { LONGEST_PATH = 4096 };

#ifdef __APPLE__

enum { READ_WITHOUT_WAITING = 0x1000004 };  // O_RDONLY | O_CLOEXEC | O_NONBLOCK

struct image {
  const char *path, *base, *symbol, *address;
};

int dladdr(const void *, struct image *);

static const char *path_of(const void *address) {
  struct image image;
  return dladdr(address, &image) ? image.path : NULL;
}

#else

enum { READ_WITHOUT_WAITING = 02004000 };

struct segment {
#ifdef __LP64__
  uint32_t type, flags;
  uint64_t offset, start, physical, stored, size, alignment;
#else
  uint32_t type, offset, start, physical, stored, size, flags, alignment;
#endif
};

struct image {
  uintptr_t base;
  const char *path;
  const struct segment *segments;
  uint16_t count;
};

// Unlike `dladdr`, this is in the C library itself.
int dl_iterate_phdr(int (*)(struct image *, size_t, void *), void *);

// Replaces the address in `slot` with the path of the image that holds it.
static int find_image(struct image *image, size_t size, void *slot) {
  enum { PT_LOAD = 1 };
  const char **sought = slot;
  (void)size;
  for (const struct segment *each = image->segments; each < image->segments + image->count; each++)
    if (each->type == PT_LOAD && (uintptr_t)*sought - image->base - each->start < each->size) {
      *sought = image->path && *image->path ? image->path : "/proc/self/exe";
      return 1;
    }
  return 0;
}

static const char *path_of(const char *address) {
  return dl_iterate_phdr(find_image, &address) ? address : NULL;
}

#endif

static const void *map_file(const char *path, uint64_t size) {
  enum { SEEK_END = 2, PROT_READ = 1, MAP_SHARED = 1 };
  int file = open(path, READ_WITHOUT_WAITING);
  if (file < 0) return NULL;
  bool fits = (uint64_t)lseek(file, 0, SEEK_END) == size;
  void *data = fits ? mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, file, 0) : NULL;
  close(file);
  return data == (void *)-1 ? NULL : data;
}

static const void *map_beside(int place, const char *name, uint64_t size) {
  char path[LONGEST_PATH];
  const char *own = path_of(name);
  if (!own || length_of(own) >= sizeof path || (place && !realpath(own, path))) return NULL;
  if (!place) memcpy(path, own, length_of(own) + 1);
  size_t folder = length_of(path), rest = length_of(name) + 1;
  while (folder && path[folder - 1] != '/') folder--;
  if (folder + rest > sizeof path) return NULL;
  memcpy(path + folder, name, rest);
  return map_file(path, size);
}

static void unmap_file(const void *data, uint64_t size) { munmap((void *)data, (size_t)size); }

#endif
