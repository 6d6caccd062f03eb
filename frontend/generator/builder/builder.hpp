// The graph builder for C++17. It ships with Milliner, and wraps builder.h.
//
// A call that fails throws `es::Error`, and leaves the graph as it was. Each tensor keeps its
// builder alive.
#ifndef ES_BUILDER_HPP
#define ES_BUILDER_HPP

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "builder.h"

namespace es {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using DType = EsBuilderType;
using Shape = std::vector<int64_t>;

namespace detail {

class Call;
using Owner = std::shared_ptr<EsBuilder>;

template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;

template <class T>
constexpr DType TypeOf() {
  static_assert(sizeof(T) <= 8, "no element type is as wide as this");
  if (std::is_same_v<T, bool>) return ES_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? ES_FLOAT32 : ES_FLOAT64;
  if (std::is_signed_v<T>)
    return sizeof(T) == 1   ? ES_INT8
           : sizeof(T) == 2 ? ES_INT16
           : sizeof(T) == 4 ? ES_INT32
                            : ES_INT64;
  return sizeof(T) == 1   ? ES_UINT8
         : sizeof(T) == 2 ? ES_UINT16
         : sizeof(T) == 4 ? ES_UINT32
                          : ES_UINT64;
}

inline void ThrowIfFailed(EsBuilder *builder) {
  if (const char *message = EsBuilderLastError(builder)) {
    const Error error(message);
    EsBuilderClearError(builder);
    throw error;
  }
}

}  // namespace detail

// A copy of some elements, dense and row-major: a constant, or a Tensor attribute.
class Array {
 public:
  Array() = default;  // An attribute that is left out.

  template <class T, detail::IfNumber<T> = 0>
  Array(const std::vector<T> &elements, Shape shape)
      : type_(detail::TypeOf<T>()), shape_(std::move(shape)), is_given_(true) {
    size_t left = elements.size();  // Division cannot overflow.
    bool is_empty = false, divides = true;
    for (const int64_t size : shape_) {
      is_empty |= size == 0;
      divides &= size == 0 || (size > 0 && left % static_cast<size_t>(size) == 0);
      left /= size > 0 ? static_cast<size_t>(size) : 1;
    }
    if (!divides || (is_empty ? !elements.empty() : left != 1))
      throw Error("Array: " + std::to_string(elements.size()) + " elements do not fill the shape");
    bytes_.reserve(elements.size() * sizeof(T));
    for (const T element : elements)
      bytes_.append(reinterpret_cast<const char *>(&element), sizeof(T));
  }

  template <class T, detail::IfNumber<T> = 0>
  explicit Array(const std::vector<T> &elements)
      : Array(elements, Shape{static_cast<int64_t>(elements.size())}) {}

  // For ES_FLOAT16 and ES_BFLOAT16, which C++17 cannot spell.
  static Array FromBits(DType type, const std::vector<uint16_t> &bits, Shape shape) {
    if (type != ES_FLOAT16 && type != ES_BFLOAT16) throw Error("FromBits: expected a 16-bit float");
    Array array(bits, std::move(shape));
    array.type_ = type;
    return array;
  }

 private:
  friend class detail::Call;

  DType type_ = ES_FLOAT32;
  Shape shape_;
  std::string bytes_;
  bool is_given_ = false;
};

class Tensor {
 public:
  Tensor() = default;  // Null: an optional input that is left out.
  explicit operator bool() const { return tensor_ != nullptr; }
  EsBuilderTensor *get() const { return tensor_; }

 private:
  friend class detail::Call;
  Tensor(detail::Owner owner, EsBuilderTensor *tensor)
      : owner_(std::move(owner)), tensor_(tensor) {}

  detail::Owner owner_;
  EsBuilderTensor *tensor_ = nullptr;
};

// An input. Numbers take the element type of the tensors beside them; an `Array` keeps its own.
class TensorLike {
 public:
  TensorLike() = default;
  TensorLike(std::nullptr_t) {}
  TensorLike(Tensor tensor) : tensor_(std::move(tensor)) {}
  TensorLike(Array array) : array_(std::move(array)) {}

  template <class T, detail::IfNumber<T> = 0>
  TensorLike(T number) : array_(std::vector<T>{number}, Shape{}), is_literal_(true) {}

  template <class T, detail::IfNumber<T> = 0>
  TensorLike(const std::vector<T> &numbers) : array_(numbers), is_literal_(true) {}

  template <class T, detail::IfNumber<T> = 0>
  TensorLike(std::initializer_list<T> numbers) : TensorLike(std::vector<T>(numbers)) {}

 private:
  friend class detail::Call;

  Tensor tensor_;
  Array array_;
  bool is_literal_ = false;
};

// A dynamic input, or what a subgraph returns.
class TensorList : public std::vector<TensorLike> {
 public:
  TensorList() = default;
  TensorList(std::initializer_list<TensorLike> items) : vector(items) {}
  TensorList(std::vector<TensorLike> items) : vector(std::move(items)) {}
  TensorList(const std::vector<Tensor> &items) : vector(items.begin(), items.end()) {}
};

// A String attribute. Unlike `std::string`, it can be told that it was given NULL.
class Text {
 public:
  Text(const char *text) : text_(text ? text : ""), is_given_(text != nullptr) {}
  Text(std::string text) : text_(std::move(text)), is_given_(true) {}

  const char *get() const {
    if (text_.find('\0') != std::string::npos) throw Error("a string cannot hold a zero byte");
    return is_given_ ? text_.c_str() : nullptr;
  }

 private:
  std::string text_;
  bool is_given_;
};

// A function that builds tensors, and returns one or a `TensorList`. It runs once, during the call
// that it is given to, and may use any tensor from outside.
class Subgraph {
 public:
  using Function = std::function<TensorList(const std::vector<Tensor> &)>;

  // For a function that takes its `count` tensors as a vector.
  Subgraph(size_t count, Function function) : count_(count), function_(std::move(function)) {}

  // For a function with a parameter for each tensor.
  template <class F, std::enable_if_t<!std::is_same_v<F, Subgraph>, int> = 0>
  Subgraph(F function) : Subgraph(Spread(std::move(function), std::index_sequence<>())) {}

 private:
  friend class detail::Call;

  template <size_t>
  using Argument = const Tensor &;

  template <class F, size_t... N>
  static Subgraph Spread(F function, std::index_sequence<N...>) {
    if constexpr (std::is_invocable_v<F &, Argument<N>...>) {
      return {sizeof...(N), [function]([[maybe_unused]] const std::vector<Tensor> &xs) mutable {
                return Listed(function(xs[N]...));
              }};
    } else if constexpr (sizeof...(N) < 32) {
      return Spread(std::move(function), std::make_index_sequence<sizeof...(N) + 1>());
    } else {
      static_assert(sizeof...(N) < 32, "a subgraph is a function of es::Tensor arguments");
    }
  }

  static TensorList Listed(const Tensor &tensor) { return {tensor}; }
  static TensorList Listed(TensorList tensors) { return tensors; }

  size_t count_;
  Function function_;
};

// In an input's shape: a number, or the name of an open size.
class Axis {
 public:
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Axis(T size) : size_(static_cast<int64_t>(size)) {}
  Axis(const char *name) : name_(name), is_named_(true) {}
  Axis(std::string name) : name_(std::move(name)), is_named_(true) {}

 private:
  friend class GraphBuilder;

  int64_t size_ = 0;
  Text name_ = "";
  bool is_named_ = false;
};

class GraphBuilder {
 public:
  explicit GraphBuilder(const Text &name = "graph")
      : owner_(EsBuilderCreate(name.get()), EsBuilderDestroy) {
    if (!owner_) detail::ThrowIfFailed(nullptr);
  }

  // The compiled function takes its inputs, and then its outputs, in the order of these calls.
  Tensor Input(const Text &name, const Shape &shape, DType type = ES_FLOAT32) const;
  Tensor Input(const Text &name, std::initializer_list<Axis> shape, DType type = ES_FLOAT32) const;
  void Output(const Text &name, const TensorLike &tensor) const;

  // A number that stands for an open size, as `EsBuilderSize` describes.
  int64_t Size(const Text &name) const;
  int64_t Size(const Text &name, int64_t low, int64_t high) const;

  Tensor Constant(const Array &array) const;

  template <class T, detail::IfNumber<T> = 0>
  Tensor Constant(const std::vector<T> &elements, Shape shape) const {
    return Constant(Array(elements, std::move(shape)));
  }

  template <class T, detail::IfNumber<T> = 0>
  Tensor Constant(T number) const {
    return Constant(std::vector<T>{number}, Shape{});
  }

  // The graph so far, as the `es` text that `milliner compile` reads.
  std::string ToText() const;
  void Save(const Text &path) const;

  EsBuilder *get() const { return owner_.get(); }

 private:
  friend class detail::Call;
  detail::Owner owner_;
};

namespace detail {

// Turns the arguments of one call into C's, which it keeps alive, and its results back.
class Call {
 public:
  template <class... Sources>
  explicit Call(const char *name, const Sources &...sources) {
    (Find(sources), ...);
    if (!owner_) throw Error(std::string(name) + ": one input must be a tensor that is not null");
  }

  EsBuilder *builder() const { return owner_.get(); }

  EsBuilderTensor *operator()(const TensorLike &given) const {
    const Array &array = given.array_;
    if (!array.is_given_) return given.tensor_.get();
    const auto make = given.is_literal_ ? EsBuilderLiteral : EsBuilderConstant;
    return Checked(make(owner_.get(), array.type_, array.shape_.data(), array.shape_.size(),
                        array.bytes_.data()));
  }

  EsBuilderSubgraph *operator()(const Subgraph &given) const {
    std::vector<EsBuilderTensor *> arguments(given.count_);
    Checked(EsBuilderBeginSubgraph(owner_.get(), arguments.data(), arguments.size()));
    TensorList results;
    EsBuilderTensor *const *items = nullptr;
    try {
      if (!given.function_) throw Error("a subgraph has no function");
      results = given.function_(Result(EsBuilderTensorList{arguments.data(), arguments.size()}));
      items = (*this)(results);
    } catch (...) {
      EsBuilderEndSubgraph(owner_.get(), nullptr, 0);
      EsBuilderClearError(owner_.get());
      throw;
    }
    return Checked(EsBuilderEndSubgraph(owner_.get(), items, results.size()));
  }

  const EsBuilderArray *operator()(const Array &given) const {
    const EsBuilderArray array{given.type_, given.shape_.data(), given.shape_.size(),
                               given.bytes_.data()};
    return given.is_given_ ? Kept<EsBuilderArray>(std::vector{array}, Same()) : nullptr;
  }

  EsBuilderTensor *const *operator()(const TensorList &given) const {
    return Kept<EsBuilderTensor *>(given, *this);
  }

  EsBuilderSubgraph *const *operator()(const std::vector<Subgraph> &given) const {
    return Kept<EsBuilderSubgraph *>(given, *this);
  }

  const char *const *operator()(const std::vector<Text> &given) const {
    return Kept<const char *>(given, [](const Text &text) { return text.get(); });
  }

  const EsBuilderIntList *operator()(const std::vector<std::vector<int64_t>> &given) const {
    return Kept<EsBuilderIntList>(given, [](const std::vector<int64_t> &row) {
      return EsBuilderIntList{row.data(), row.size()};
    });
  }

  template <class T, IfNumber<T> = 0>
  const T *operator()(const std::vector<T> &given) const {
    return Kept<T>(given, Same());
  }

  template <class T>
  T Checked(T returned) const {
    ThrowIfFailed(owner_.get());
    return returned;
  }

  Tensor Result(EsBuilderTensor *tensor) const { return {owner_, Checked(tensor)}; }

  std::vector<Tensor> Result(EsBuilderTensorList list) const {
    std::vector<Tensor> tensors;
    for (size_t n = 0; n < Checked(list.count); ++n) tensors.push_back(Result(list.items[n]));
    return tensors;
  }

 private:
  struct Same {
    template <class T>
    T operator()(T item) const { return item; }
  };

  // Never NULL, since to C that means a list that is left out.
  template <class T, class Items, class Convert>
  const T *Kept(const Items &items, Convert &&convert) const {
    const std::shared_ptr<T> kept(new T[items.size() + 1](), std::default_delete<T[]>());
    kept_.push_back(kept);
    for (size_t n = 0; n < items.size(); ++n) kept.get()[n] = convert(items[n]);
    return kept.get();
  }

  void Find(const GraphBuilder *builder) { Adopt(builder ? builder->owner_ : nullptr); }
  void Find(const TensorLike &given) { Adopt(given.tensor_.owner_); }
  void Find(const TensorList &given) {
    for (const TensorLike &each : given) Find(each);
  }
  void Adopt(const Owner &owner) {
    if (!owner_) owner_ = owner;
  }

  Owner owner_;
  mutable std::vector<std::shared_ptr<void>> kept_;
};

// Arithmetic works without the module of built-in operators. With no `b`, the op is unary.
inline Tensor Arithmetic(const char *name, const char *op, const TensorLike &a,
                         const TensorLike *b) {
  const Call call(name, a, b ? *b : a);
  EsBuilderTensor *const operands[] = {call(a), b ? call(*b) : nullptr};
  const EsBuilderOperator described = {name, op, nullptr, true};
  const EsBuilderArgument arguments[] = {{"y", ES_ROLE_OUTPUT, true, nullptr, 1},
                                         {"a", ES_ROLE_INPUT, true, &operands[0], 1},
                                         {"b", ES_ROLE_INPUT, true, &operands[1], 1}};
  EsBuilderTensorList output = {};
  EsBuilderCall(call.builder(), &described, arguments, b ? 3 : 2, &output);
  return call.Result(EsBuilderListItem(output, 0));
}

}  // namespace detail

inline Tensor GraphBuilder::Input(const Text &name, const Shape &shape, DType type) const {
  const detail::Call call("Input", this);
  return call.Result(EsBuilderInput(get(), name.get(), type, shape.data(), shape.size()));
}

inline Tensor GraphBuilder::Input(const Text &name, std::initializer_list<Axis> shape,
                                  DType type) const {
  Shape sizes;
  for (const Axis &axis : shape) sizes.push_back(axis.is_named_ ? Size(axis.name_) : axis.size_);
  return Input(name, sizes, type);
}

inline int64_t GraphBuilder::Size(const Text &name) const {
  return detail::Call("Size", this).Checked(EsBuilderSize(get(), name.get()));
}

inline int64_t GraphBuilder::Size(const Text &name, int64_t low, int64_t high) const {
  return detail::Call("Size", this).Checked(EsBuilderBoundedSize(get(), name.get(), low, high));
}

inline void GraphBuilder::Output(const Text &name, const TensorLike &tensor) const {
  const detail::Call call("Output", this);
  call.Checked(EsBuilderOutput(get(), name.get(), call(tensor)));
}

inline Tensor GraphBuilder::Constant(const Array &array) const {
  const detail::Call call("Constant", this);
  if (EsBuilderTensor *constant = call(TensorLike(array))) return call.Result(constant);
  throw Error("Constant: the array has no elements and no shape");
}

inline std::string GraphBuilder::ToText() const {
  return detail::Call("ToText", this).Checked(EsBuilderText(get()));
}

inline void GraphBuilder::Save(const Text &path) const {
  detail::Call("Save", this).Checked(EsBuilderSave(get(), path.get()));
}

inline Tensor operator+(const TensorLike &a, const TensorLike &b) {
  return detail::Arithmetic("Add", "es.add", a, &b);
}

inline Tensor operator-(const TensorLike &a, const TensorLike &b) {
  return detail::Arithmetic("Sub", "es.sub", a, &b);
}

inline Tensor operator*(const TensorLike &a, const TensorLike &b) {
  return detail::Arithmetic("Mul", "es.mul", a, &b);
}

inline Tensor operator/(const TensorLike &a, const TensorLike &b) {
  return detail::Arithmetic("Div", "es.div", a, &b);
}

inline Tensor operator-(const Tensor &x) { return detail::Arithmetic("Neg", "es.neg", x, nullptr); }

}  // namespace es
#endif
