// C values as MLIR's types and attributes. Only builder.cpp includes this.
#ifndef ES_BUILDER_TEXT_H
#define ES_BUILDER_TEXT_H

#include <algorithm>
#include <cmath>
#include <cstring>
#include <locale>
#include <sstream>
#include <string>
#include <vector>

namespace es_builder {

using std::string;
using std::to_string;

struct Failure {
  string message;
  bool is_consequence = false;  // It may well come of an earlier failure.
};

constexpr size_t kMaxRank = 32;
constexpr size_t kMaxTextBytes = size_t{1} << 28;  // Milliner reads no more.
constexpr uint64_t kMaxElements = uint64_t{1} << 40;

// Each of `count` items as text, with commas between them.
template <class Text>
string Joined(size_t count, Text text_of) {
  string joined;
  for (size_t n = 0; n < count; ++n) joined += (n ? ", " : "") + text_of(n);
  return joined;
}

inline string Joined(const std::vector<string> &items) {
  return Joined(items.size(), [&](size_t n) { return items[n]; });
}

inline string Hex(const void *data, size_t size) {
  string text(2 * size, '0');
  for (size_t n = 0; n < size; ++n) {
    const unsigned char byte = static_cast<const unsigned char *>(data)[n];
    text[2 * n] = "0123456789abcdef"[byte >> 4];
    text[2 * n + 1] = "0123456789abcdef"[byte & 15];
  }
  return text;
}

inline bool IsUtf8(const char *text) {
  for (auto at = reinterpret_cast<const unsigned char *>(text); *at;) {
    const unsigned lead = *at++;
    if (lead < 0x80) continue;
    const int following = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    unsigned code = lead & (0x3fu >> following);
    for (int n = 0; n < following; ++n, ++at) {
      if ((*at & 0xc0) != 0x80) return false;
      code = code << 6 | (*at & 0x3fu);
    }
    const unsigned least = following == 1 ? 0x80 : following == 2 ? 0x800 : 0x10000;
    const bool is_surrogate = code >= 0xd800 && code < 0xe000;
    if (lead < 0xc0 || lead > 0xf4 || code < least || code > 0x10ffff || is_surrogate) return false;
  }
  return true;
}

inline string Quoted(const char *text) {
  if (!text) throw Failure{"a string is NULL"};
  if (!IsUtf8(text)) throw Failure{"a string is not UTF-8"};
  string quoted = "\"";
  for (; *text; ++text) {
    const bool is_plain = *text >= ' ' && *text <= '~' && *text != '"' && *text != '\\';
    quoted += is_plain ? string(1, *text) : "\\" + Hex(text, 1);
  }
  return quoted + '"';
}

inline string FloatText(double value) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  if (std::isfinite(value)) {
    text.precision(16);
    text << std::scientific << value;
  } else {
    uint64_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    text << "0x" << std::hex << bits << " : f64";
  }
  return text.str();
}

inline string IntegersText(const int64_t *items, size_t count) {
  if (count && !items) throw Failure{"a list of " + to_string(count) + " numbers is NULL"};
  return "[" + Joined(count, [&](size_t n) { return to_string(items[n]); }) + "]";
}

// The open sizes of one builder, and the numbers that stand for them.
class OpenSizes {
 public:
  static constexpr int64_t kUnbounded = INT64_MAX;

  int64_t Declare(const char *name, bool has_bounds, int64_t low, int64_t high) {
    if (!name || !*name || !IsUtf8(name)) throw Failure{"the name must be some text"};
    const string what = "the size " + Quoted(name);
    if (low < 0 || high < low)
      throw Failure{what + " cannot be from " + to_string(low) + " to " + to_string(high)};
    size_t n = 0;
    while (n < sizes_.size() && sizes_[n].name != name) ++n;
    if (n == kMaxSizes) throw Failure{"a graph has at most 1024 open sizes"};
    if (n == sizes_.size()) sizes_.push_back({name, low, high, -1});
    if (has_bounds && (sizes_[n].low != low || sizes_[n].high != high))
      throw Failure{what + " already has other bounds"};
    return kFirst + static_cast<int64_t>(n) * kSpacing;
  }

  bool Any() const { return !sizes_.empty(); }

  bool Has(int64_t number) const {
    if (number < kFirst || number > kFirst + kSpacing * static_cast<int64_t>(kMaxSizes))
      return false;
    return (number - kFirst) % kSpacing == 0 && Index(number) < sizes_.size();
  }

  // An input's axis tells what the size is likely to be: a batch, an image's side, or a length.
  void UseInInput(int64_t number, size_t axis, size_t rank) {
    Size &size = sizes_[Index(number)];
    const int64_t typical = axis == 0 && rank >= 2 ? 2 : rank >= 4 ? 224 : 128;
    if (size.typical < 0) size.typical = std::clamp(typical, size.low, size.high);
  }

  // The number itself, or else the formula that it stands for.
  string Text(int64_t number) const {
    if (!Has(number)) return to_string(number);
    const Size &size = sizes_[Index(number)];
    if (size.typical < 0) throw Failure{"no input has the size " + Quoted(size.name.c_str()) + " yet"};
    string formula = "'";
    for (const char &each : size.name) {
      const bool is_special = static_cast<unsigned char>(each) < ' ' || each == '\'' || each == '\\';
      formula += is_special ? "\\x" + Hex(&each, 1) : string(1, each);
    }
    formula += "'[" + to_string(size.low) + ":";
    formula += (size.high == kUnbounded ? "" : to_string(size.high)) + ":";
    return Quoted((formula + to_string(size.typical) + "]").c_str());
  }

 private:
  struct Size {
    string name;
    int64_t low, high, typical;
  };

  // They are negative and far apart, so that arithmetic on one gives no size at all.
  static constexpr int64_t kFirst = -(int64_t{1} << 56) + 1, kSpacing = int64_t{1} << 44;
  static constexpr size_t kMaxSizes = 1024;

  static size_t Index(int64_t number) { return static_cast<size_t>((number - kFirst) / kSpacing); }

  std::vector<Size> sizes_;
};

struct ElementType {
  const char *name = nullptr;
  const char *in_mlir = nullptr;  // Only for those that a tensor can hold.
  size_t bytes = 0;
};

inline ElementType Describe(EsBuilderType type) {
  static const ElementType kByCode[] = {
      {"float32", "f32", 4}, {"float16", "f16", 2}, {"int8", "i8", 1}, {"int32", "i32", 4},
      {"uint8", "ui8", 1}, {}, {"int16", "i16", 2}, {"uint16", "ui16", 2}, {"uint32", "ui32", 4},
      {"int64", "i64", 8}, {"uint64", "ui64", 8}, {"float64", "f64", 8}, {"bool", "i1", 1},
      {"string"}, {"dual_sub_int8"}, {"dual_sub_uint8"}, {"complex64"}, {"complex128"}, {"qint8"},
      {"qint16"}, {"qint32"}, {"quint8"}, {"quint16"}, {"resource"}, {"string_ref"}, {"dual"},
      {"variant"}, {"bfloat16", "bf16", 2}, {"undefined"}, {"int4"}, {"uint1"}, {"int2"},
      {"uint2"}, {"complex32"}, {"hifloat8"}, {"float8_e5m2"}, {"float8_e4m3fn"}, {"float8_e8m0"},
      {"float6_e3m2"}, {"float6_e2m3"}, {"float4_e2m1"}, {"float4_e1m2"}};
  const auto code = static_cast<size_t>(type);
  if (code >= sizeof kByCode / sizeof *kByCode || !kByCode[code].name)
    throw Failure{to_string(type) + " is not an element type, such as ES_FLOAT32"};
  return kByCode[code];
}

// A type and a shape that have been checked, with the elements if there are any.
class ArrayText {
 public:
  explicit ArrayText(const EsBuilderArray &array, OpenSizes *open = nullptr)
      : array_(array), element_(Describe(array.type)) {
    if (!element_.in_mlir) throw Failure{string("a tensor cannot hold ") + element_.name};
    if (array.rank > kMaxRank) throw Failure{"a tensor has at most 32 axes"};
    if (array.rank && !array.shape) throw Failure{"the shape is NULL"};
    uint64_t span = 1;  // As if no axis were empty.
    for (size_t axis = 0; axis < array.rank; ++axis) {
      if (open && open->Has(array.shape[axis])) {
        open->UseInInput(array.shape[axis], axis, array.rank);
        formulas_.push_back(open->Text(array.shape[axis]));
        continue;
      }
      if (array.shape[axis] < 0) throw Failure{"the shape " + Shape() + " has a negative size"};
      const auto size = static_cast<uint64_t>(array.shape[axis]);
      if (size > kMaxElements / span) throw Failure{"the shape " + Shape() + " is too large"};
      span *= size ? size : 1;
      count_ *= size;
    }
  }

  string Type(const char *element = nullptr) const {
    string text = "tensor<";
    for (size_t axis = 0; axis < array_.rank; ++axis)
      text += (array_.shape[axis] < 0 ? "?" : to_string(array_.shape[axis])) + "x";
    text += element ? element : element_.in_mlir;
    return text + (formulas_.empty() ? ">" : ", [" + Joined(formulas_) + "]>");
  }

  string Fields() const { return "dtype = " + Quoted(element_.name) + ", shape = " + Shape(); }

  // As the attribute of a user's operator or of an `es.literal`.
  string Record() const { return "{" + Fields() + ", data = \"" + Bytes() + "\"}"; }

  // As the attribute of an `es.constant`, which keeps bfloat16 as its bits.
  string Dense() const {
    const string bytes = Bytes(), type = Type(array_.type == ES_BFLOAT16 ? "i16" : nullptr);
    if (!count_) return "dense<> : " + type;
    auto flag = static_cast<const unsigned char *>(array_.data);
    return "dense<" + (array_.type == ES_BOOL ? Bools(0, flag) : "\"0x" + bytes + '"') +
           "> : " + type;
  }

 private:
  string Shape() const {
    size_t open = 0;
    const auto text_of = [&](size_t axis) {
      const bool is_open = array_.shape[axis] < 0 && open < formulas_.size();
      return is_open ? formulas_[open++] : to_string(array_.shape[axis]);
    };
    return "[" + Joined(array_.rank, text_of) + "]";
  }

  string Bytes() const {
    if (count_ && !array_.data) throw Failure{"the data is NULL"};
    if (count_ > kMaxTextBytes / 2 / element_.bytes) throw Failure{"the data is over 128 MB"};
    return Hex(array_.data, static_cast<size_t>(count_) * element_.bytes);
  }

  string Bools(size_t axis, const unsigned char *&flag) const {
    if (axis == array_.rank) return *flag++ ? "true" : "false";
    const auto size = static_cast<size_t>(array_.shape[axis]);
    return "[" + Joined(size, [&](size_t) { return Bools(axis + 1, flag); }) + "]";
  }

  EsBuilderArray array_;
  ElementType element_;
  std::vector<string> formulas_;  // Of the open axes.
  uint64_t count_ = 1;
};

template <class T>
const T &Item(const void *items, size_t index) {
  return static_cast<const T *>(items)[index];
}

inline string ItemText(EsBuilderRole role, const void *items, size_t n, const OpenSizes &open) {
  switch (role) {
    case ES_ROLE_INT: case ES_ROLE_LIST_INT:
      return open.Text(Item<int64_t>(items, n));
    case ES_ROLE_FLOAT: case ES_ROLE_LIST_FLOAT:
      return FloatText(Item<double>(items, n));
    case ES_ROLE_BOOL: case ES_ROLE_LIST_BOOL:
      return Item<unsigned char>(items, n) ? "true" : "false";
    case ES_ROLE_TYPE: case ES_ROLE_LIST_TYPE:
      return Quoted(Describe(Item<EsBuilderType>(items, n)).name);
    case ES_ROLE_STRING:
      return Quoted(static_cast<const char *>(items));
    case ES_ROLE_LIST_STRING:
      return Quoted(Item<const char *>(items, n));
    case ES_ROLE_TENSOR:
      return ArrayText(Item<EsBuilderArray>(items, n)).Record();
    default:
      return IntegersText(Item<EsBuilderIntList>(items, n).items,
                          Item<EsBuilderIntList>(items, n).count);
  }
}

inline string AttributeText(const EsBuilderArgument &given, const OpenSizes &open) {
  const auto text_of = [&](size_t n) { return ItemText(given.role, given.items, n, open); };
  return given.role < ES_ROLE_LIST_INT ? text_of(0) : "[" + Joined(given.count, text_of) + "]";
}

}  // namespace es_builder
#endif
