// What debug builds call, to copy arrays and to compare them.

enum { REPORTED_ELEMENTS = 5 };

struct layout {
  int64_t rank, element_bytes, offset;
  int64_t axes[];  // The sizes, then the strides in elements.
};

// The number of elements in the axes from `first` on.
static int64_t elements_from(const struct layout *layout, int64_t first) {
  int64_t count = 1;
  for (int64_t axis = first; axis < layout->rank; axis++)
    count *= layout->axes[axis] > 0 ? layout->axes[axis] : 0;
  return count;
}

// Where the `n`th element is, counting in row-major order, in bytes.
static int64_t place_of(const struct layout *layout, int64_t n) {
  int64_t place = layout->offset;
  for (int64_t axis = layout->rank - 1; axis >= 0; n /= layout->axes[axis--])
    place += n % layout->axes[axis] * layout->axes[layout->rank + axis];
  return place * layout->element_bytes;
}

void milliner_copy(const struct layout *layout, const char *source, char *copy) {
  for (int64_t n = 0, count = elements_from(layout, 0); n < count; n++) {
    int64_t place = place_of(layout, n);
    for (int byte = 0; byte < layout->element_bytes; byte++) copy[place + byte] = source[place + byte];
  }
}

struct element {
  double value;
  uint64_t bits;  // With the sign of an integer extended.
};

// `kind` is 'i' or 'u' for an integer, 'f' for an IEEE float, and 'b' for a bfloat16.
static struct element read_element(const char *address, int bytes, int kind) {
  uint64_t bits = 0;
  for (int byte = 0; byte < bytes; byte++) bits |= (uint64_t)(uint8_t)address[byte] << 8 * byte;
  int64_t extended = (int64_t)(bits << (64 - 8 * bytes)) >> (64 - 8 * bytes);
  if (kind == 'i') return (struct element){(double)extended, (uint64_t)extended};
  return (struct element){kind == 'u'   ? (double)bits
                          : kind == 'b' ? BITS(float, (uint32_t)bits << 16)
                          : bytes == 2  ? widen_half((uint16_t)bits)
                          : bytes == 4  ? BITS(float, (uint32_t)bits)
                                        : BITS(double, bits),
                          bits};
}

// The median size of the elements, rounded up to a power of two, and at least 1. A sum that cancels
// keeps the rounding error of its terms. Unlike a mean, this ignores a mask's huge values.
static double typical_size(const struct layout *layout, const char *array, int kind) {
  enum { POWERS = 128 };
  int64_t counts[POWERS], left = 0;
  for (int power = 0; power < POWERS; power++) counts[power] = 0;
  for (int64_t n = 0, count = elements_from(layout, 0); n < count; n++) {
    double value = read_element(array + place_of(layout, n), (int)layout->element_bytes, kind).value;
    int power = (int)(BITS(uint64_t, value) >> 52 & 0x7ff) - 1022;
    if (value == 0 || power >= POWERS) continue;
    counts[power < 0 ? 0 : power]++;
    left++;
  }
  double size = 1;
  left = (left + 1) / 2;
  for (int power = 0; (left -= counts[power]) > 0; power++) size *= 2;
  return size;
}

static bool agree(struct element actual, struct element expected, int kind, double tolerance,
                  double least_scale) {
  if (actual.bits == expected.bits) return true;
  if (!__builtin_isfinite(actual.value) || !__builtin_isfinite(expected.value))
    return __builtin_isnan(actual.value) && __builtin_isnan(expected.value);
  double error = __builtin_fabs(actual.value - expected.value);
  if ((kind == 'i' || kind == 'u') && error < 1) error = 1;  // A double lost the difference.
  double scale = __builtin_fabs(expected.value);
  return error <= tolerance * (scale > least_scale ? scale : least_scale);
}

static void append_element(struct message *message, struct element element, int bytes, int kind) {
  if (kind == 'i')
    append(message, "%lld", (long long)element.bits);
  else if (kind == 'u')
    append(message, "%llu", (unsigned long long)element.bits);
  else
    append(message, "%.*g", bytes == 8 ? 17 : 9, element.value);
}

void milliner_compare(const struct layout *layout, const char *actual, const char *expected,
                      int32_t kind, double tolerance, int32_t scaled, const char *function,
                      const char *array) {
  double least_scale = scaled ? typical_size(layout, expected, kind) : 1;
  int bytes = (int)layout->element_bytes;
  int64_t count = elements_from(layout, 0), wrong = 0, first[REPORTED_ELEMENTS];
  for (int64_t n = 0; n < count; n++) {
    int64_t place = place_of(layout, n);
    if (agree(read_element(actual + place, bytes, kind), read_element(expected + place, bytes, kind),
              kind, tolerance, least_scale))
      continue;
    if (wrong < REPORTED_ELEMENTS) first[wrong] = n;
    wrong++;
  }
  if (!wrong) return;

  struct message message;
  message.size = 0;
  append(&message, "milliner: %s: mismatch in %s: %lld of %lld elements differ from the plain version",
         function, array, (long long)wrong, (long long)count);
  append(&message, " (tolerance %g)\n", tolerance);
  for (int shown = 0; shown < wrong && shown < REPORTED_ELEMENTS; shown++) {
    int64_t n = first[shown], place = place_of(layout, n);
    append(&message, "  %s", array);
    for (int64_t axis = 0; axis < layout->rank; axis++)
      append(&message, "%s%lld", axis ? ", " : "[",
             (long long)(n / elements_from(layout, axis + 1) % layout->axes[axis]));
    append(&message, "%s is ", layout->rank ? "]" : "");
    append_element(&message, read_element(actual + place, bytes, kind), bytes, kind);
    append(&message, ", expected ");
    append_element(&message, read_element(expected + place, bytes, kind), bytes, kind);
    append(&message, "\n");
  }
  write_error(message.text, message.size);
  const char *aborts = getenv("MILLINER_DEBUG_ABORT");
  if (aborts && strtol(aborts, NULL, 10)) abort();
}
