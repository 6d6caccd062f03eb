// The graph builder. Each call appends a line of `es` text to the block that is open.
#include "builder.h"

#include <cerrno>
#include <cstdio>
#include <deque>
#include <exception>
#include <set>

#include "builder_text.h"

// Each generated module has a copy of this file, and one program may link several.
#if defined(__GNUC__) && !defined(_WIN32)
#define ES_SHARED __attribute__((weak))
#else
#define ES_SHARED
#endif

namespace es_builder {

struct Block {
  string text;
  bool is_open = true;
};

struct Value {
  EsBuilder *builder;
  const Block *block;
  string name, type;
};

}  // namespace es_builder

struct EsBuilderTensor : es_builder::Value {
  std::string fields;  // Its element type and shape, as the graph's interface lists them.
};

struct EsBuilderSubgraph : es_builder::Value {
  size_t result_count;
};

struct EsBuilder {
  std::string name, text;
  char error[512] = "";
  size_t value_count = 0;

  // A deque never moves what it holds.
  std::deque<es_builder::Block> blocks{1};
  std::deque<EsBuilderTensor> tensors;
  std::deque<EsBuilderSubgraph> subgraphs;
  std::deque<std::vector<EsBuilderTensor *>> lists;

  std::vector<es_builder::Block *> open{&blocks.front()};
  std::vector<const EsBuilderTensor *> inputs, outputs;
  std::vector<std::string> input_entries, output_entries;
  std::set<std::string> parameter_names;
  es_builder::OpenSizes sizes;
};

namespace {

using namespace es_builder;

constexpr size_t kMaxCount = size_t{1} << 16;  // Of a dynamic output, or a subgraph's arguments.
constexpr size_t kMaxDepth = 32;
const char kUnshaped[] = "!t";
const char kSubgraph[] = "!es.function";

thread_local char stray_error[sizeof(EsBuilder::error)];

void Record(EsBuilder *builder, const char *call, const char *message) {
  std::snprintf(builder ? builder->error : stray_error, sizeof stray_error, "%s: %s", call,
                message);
}

// No exception may reach C. Gives 0 if `work` succeeded.
template <class Work>
int Attempt(EsBuilder *builder, const char *call, Work work) {
  try {
    work();
    return 0;
  } catch (const Failure &failure) {
    if (!(failure.is_consequence && builder && *builder->error))
      Record(builder, call, failure.message.c_str());
  } catch (const std::exception &) {
    Record(builder, call, "out of memory");
  }
  return 1;
}

template <class Work>
int WithBuilder(EsBuilder *builder, const char *call, Work work) {
  return Attempt(builder, call, [&] {
    if (!builder) throw Failure{"the builder is NULL"};
    work();
  });
}

// The pointer that `make` returns, or NULL if it failed.
template <class Make>
auto Made(EsBuilder *builder, const char *call, Make make) {
  decltype(make()) made = nullptr;
  WithBuilder(builder, call, [&] { made = make(); });
  return made;
}

const Value *Usable(const EsBuilder &builder, const Value *value, const string &what) {
  if (!value) throw Failure{what + " is NULL", true};
  if (value->builder != &builder)
    throw Failure{what + " belongs to another builder, " + value->builder->name};
  if (!value->block->is_open) throw Failure{what + " exists only in the subgraph that made it"};
  return value;
}

Value NewValue(EsBuilder &builder, const string &type) {
  return {&builder, builder.open.back(), "%" + to_string(builder.value_count++), type};
}

EsBuilderTensor *NewTensor(const Value &value, const string &fields = "dtype = \"undefined\"") {
  return &value.builder->tensors.emplace_back(EsBuilderTensor{value, fields});
}

template <class Values>
string Names(const Values &values) {
  return Joined(values.size(), [&](size_t n) { return values[n]->name; });
}

template <class Values>
string Types(const Values &values) {
  return Joined(values.size(), [&](size_t n) { return values[n]->type; });
}

template <class Values>
string Declarations(const Values &values) {
  return Joined(values.size(), [&](size_t n) { return values[n]->name + ": " + values[n]->type; });
}

string Indent(const EsBuilder &builder) { return string(2 + 2 * builder.open.size(), ' '); }

// `details` are the op's attributes or its region.
Value Emit(EsBuilder &builder, const string &op, const std::vector<const Value *> &operands,
           const string &details, const string &type) {
  const Value result = NewValue(builder, type);
  builder.open.back()->text += Indent(builder) + result.name + " = \"" + op + "\"(" +
                               Names(operands) + ") " + details + (details.empty() ? "" : " ") +
                               ": (" + Types(operands) + ") -> " + type + "\n";
  return result;
}

Value Pack(EsBuilder &builder, const std::vector<const Value *> &values) {
  const string type = "tuple<" + Types(values) + ">";
  return Emit(builder, "builtin.unrealized_conversion_cast", values, "", type);
}

string QuotedName(const char *name) {
  if (!name || !*name) throw Failure{"the name must be some text"};
  return Quoted(name);
}

string Entry(EsBuilder &builder, const char *name, const string &fields) {
  const string quoted = QuotedName(name);
  if (!builder.parameter_names.insert(name).second)
    throw Failure{"there is already an input or an output named " + quoted};
  return "{name = " + quoted + ", " + fields + "}";
}

const Value *ValueIn(const EsBuilderArgument &given, size_t n) {
  if (given.role == ES_ROLE_SUBGRAPH) return Item<EsBuilderSubgraph *>(given.items, n);
  return Item<EsBuilderTensor *>(given.items, n);
}

// One call of an operator, with its arguments checked and sorted by role.
class Call {
 public:
  Call(EsBuilder &builder, const EsBuilderOperator &op) : builder_(builder), op_(op) {}

  void Add(const EsBuilderArgument &given) {
    const string what = string("'") + given.name + "'";
    if (given.role == ES_ROLE_OUTPUT || given.role == ES_ROLE_DYNAMIC_OUTPUT) {
      if (given.count > kMaxCount) throw Failure{what + " must have from 0 to 65536 tensors"};
      outputs_.push_back(&given);
    } else if (given.role <= ES_ROLE_SUBGRAPH) {
      AddOperands(given, what);
    } else if (given.items) {
      AddAttribute(given, what);
    } else if (given.required || (given.role >= ES_ROLE_LIST_INT && given.count)) {
      throw Failure{"the attribute " + what + " is missing"};
    }
  }

  void Build(EsBuilderTensorList *lists) {
    const Value result = op_.prototype ? EmitCustom() : EmitBuiltIn();
    size_t index = 0;
    for (const EsBuilderArgument *output : outputs_) {
      auto &list = builder_.lists.emplace_back();
      while (list.size() < output->count) {
        const string position = "{index = " + to_string(index++) + "}";
        list.push_back(NewTensor(
            HasOneOutput() ? result : Emit(builder_, "es.output", {&result}, position, kUnshaped)));
      }
      *lists++ = {list.data(), list.size()};
    }
  }

 private:
  struct Operands {
    const EsBuilderArgument *given;
    std::vector<const Value *> values;
  };

  void AddOperands(const EsBuilderArgument &given, const string &what) {
    if (given.count && !given.items) throw Failure{what + " is NULL", true};
    Operands &group = operands_.emplace_back(Operands{&given, {}});
    for (size_t n = 0; n < given.count; ++n) {
      const Value *value = ValueIn(given, n);
      if (value || given.required) group.values.push_back(Usable(builder_, value, what));
    }
  }

  void AddAttribute(const EsBuilderArgument &given, const string &what) {
    try {
      attributes_.push_back(string(given.name) + " = " + AttributeText(given, builder_.sizes));
    } catch (const Failure &failure) {
      throw Failure{"in " + what + ", " + failure.message};
    }
  }

  bool HasOneOutput() const { return outputs_.size() == 1 && outputs_[0]->role == ES_ROLE_OUTPUT; }

  Value EmitBuiltIn() {
    std::deque<Value> packs;
    std::vector<const Value *> values;
    std::vector<string> sizes;
    size_t optional = 0;
    for (Operands &group : operands_) {
      if (group.given->role == ES_ROLE_DYNAMIC_INPUT)
        group.values = {&packs.emplace_back(Pack(builder_, group.values))};
      values.insert(values.end(), group.values.begin(), group.values.end());
      sizes.push_back(to_string(group.values.size()));
      optional += !group.given->required;
    }
    if (optional > 1)
      attributes_.push_back("operandSegmentSizes = array<i32: " + Joined(sizes) + ">");
    const string details = attributes_.empty() ? "" : "{" + Joined(attributes_) + "}";
    return Emit(builder_, op_.op, values, details, kUnshaped);
  }

  Value EmitCustom() {
    std::vector<const Value *> values;
    std::vector<string> counts, results;
    for (const Operands &group : operands_) {
      values.insert(values.end(), group.values.begin(), group.values.end());
      counts.push_back(to_string(group.values.size()));
    }
    for (const EsBuilderArgument *output : outputs_) {
      results.insert(results.end(), output->count, kUnshaped);
      counts.push_back(to_string(output->count));
    }
    const Value packed = Pack(builder_, values);
    const string details = "{prototype = " + Quoted(op_.prototype) + ", settings = {" +
                           Joined(attributes_) + "}, counts = [" + Joined(counts) + "]" +
                           (op_.built_in ? ", built_in = true}" : "}");
    const string type = HasOneOutput() ? kUnshaped : "tuple<" + Joined(results) + ">";
    return Emit(builder_, op_.op, {&packed}, details, type);
  }

  EsBuilder &builder_;
  const EsBuilderOperator &op_;
  std::vector<Operands> operands_;
  std::vector<const EsBuilderArgument *> outputs_;
  std::vector<string> attributes_;
};

EsBuilder *BuilderOf(const EsBuilderArgument *arguments, size_t count) {
  for (const EsBuilderArgument *given = arguments; given != arguments + count; ++given)
    for (size_t n = 0; given->role <= ES_ROLE_SUBGRAPH && given->items && n < given->count; ++n)
      if (const Value *value = ValueIn(*given, n)) return value->builder;
  return nullptr;
}

const char *Text(EsBuilder &builder) {
  if (*builder.error) throw Failure{"an earlier call failed", true};
  if (builder.open.size() > 1) throw Failure{"a subgraph is still open"};
  if (builder.outputs.empty()) throw Failure{"the graph has no output"};
  std::vector<string> entries = builder.input_entries;
  entries.insert(entries.end(), builder.output_entries.begin(), builder.output_entries.end());
  const string results = Types(builder.outputs);
  string &text = builder.text = "!t = tensor<*x!es.unknown>\n";
  text += string("module attributes {milliner.version = ") + (builder.sizes.Any() ? "2" : "1");
  text += "} {\n";
  text += "  func.func @" + builder.name + "(" + Declarations(builder.inputs) + ") -> (" + results;
  text += ") attributes {milliner.interface = {is_graph = true, parameters = [" + Joined(entries);
  text += "]}} {\n" + builder.blocks.front().text;
  text += "    return " + Names(builder.outputs) + " : " + results + "\n  }\n}\n";
  if (text.size() > kMaxTextBytes) throw Failure{"the constants are over 128 MB in all"};
  return text.c_str();
}

}  // namespace

ES_SHARED EsBuilder *EsBuilderCreate(const char *name) {
  EsBuilder *builder = nullptr;
  Attempt(nullptr, __func__, [&] {
    string quoted = QuotedName(name);
    builder = new EsBuilder;
    builder->name.swap(quoted);
  });
  return builder;
}

ES_SHARED void EsBuilderDestroy(EsBuilder *builder) { delete builder; }

ES_SHARED const char *EsBuilderLastError(const EsBuilder *builder) {
  const char *error = builder ? builder->error : stray_error;
  return *error ? error : nullptr;
}

ES_SHARED void EsBuilderClearError(EsBuilder *builder) {
  *(builder ? builder->error : stray_error) = '\0';
}

ES_SHARED int64_t EsBuilderSize(EsBuilder *builder, const char *name) {
  int64_t size = -1;
  WithBuilder(builder, __func__,
              [&] { size = builder->sizes.Declare(name, false, 0, OpenSizes::kUnbounded); });
  return size;
}

ES_SHARED int64_t EsBuilderBoundedSize(EsBuilder *builder, const char *name, int64_t low,
                                       int64_t high) {
  int64_t size = -1;
  WithBuilder(builder, __func__, [&] { size = builder->sizes.Declare(name, true, low, high); });
  return size;
}

ES_SHARED EsBuilderTensor *EsBuilderInput(EsBuilder *builder, const char *name, EsBuilderType type,
                                          const int64_t *shape, size_t rank) {
  return Made(builder, __func__, [&] {
    const ArrayText array({type, shape, rank, nullptr}, &builder->sizes);
    const string entry = Entry(*builder, name, array.Fields() + ", usage = \"input\"");
    Value value = NewValue(*builder, array.Type());
    value.block = builder->open.front();
    EsBuilderTensor *input = NewTensor(value, array.Fields());
    builder->inputs.push_back(input);
    builder->input_entries.push_back(entry);
    return input;
  });
}

ES_SHARED int EsBuilderOutput(EsBuilder *builder, const char *name, EsBuilderTensor *tensor) {
  return WithBuilder(builder, __func__, [&] {
    if (Usable(*builder, tensor, "the output " + QuotedName(name))->block != builder->open.front())
      throw Failure{"a tensor leaves a subgraph only as one of its results"};
    const string fields = tensor->fields + ", usage = \"output\", read_only = false";
    builder->output_entries.push_back(Entry(*builder, name, fields));
    builder->outputs.push_back(tensor);
  });
}

ES_SHARED EsBuilderTensor *EsBuilderConstant(EsBuilder *builder, EsBuilderType type,
                                             const int64_t *shape, size_t rank, const void *data) {
  return Made(builder, __func__, [&] {
    const ArrayText array({type, shape, rank, data});
    const string value = "{value = " + array.Dense() + "}";
    return NewTensor(Emit(*builder, "es.constant", {}, value, array.Type()), array.Fields());
  });
}

ES_SHARED EsBuilderTensor *EsBuilderLiteral(EsBuilder *builder, EsBuilderType type,
                                            const int64_t *shape, size_t rank, const void *data) {
  return Made(builder, __func__, [&] {
    const string value = "{value = " + ArrayText({type, shape, rank, data}).Record() + "}";
    int64_t number = 0;
    if (type == ES_INT64 && !rank) std::memcpy(&number, data, sizeof number);
    if (builder->sizes.Has(number)) {
      const string size = "{size = " + builder->sizes.Text(number) + "}";
      return NewTensor(Emit(*builder, "es.size", {}, size, "tensor<i64>"), "dtype = \"int64\"");
    }
    return NewTensor(Emit(*builder, "es.literal", {}, value, kUnshaped));
  });
}

ES_SHARED EsBuilderTensor *EsBuilderNumber(EsBuilder *builder, double value) {
  return EsBuilderLiteral(builder, ES_FLOAT64, nullptr, 0, &value);
}

ES_SHARED EsBuilderTensor *EsBuilderInteger(EsBuilder *builder, int64_t value) {
  return EsBuilderLiteral(builder, ES_INT64, nullptr, 0, &value);
}

ES_SHARED int EsBuilderBeginSubgraph(EsBuilder *builder, EsBuilderTensor **arguments,
                                     size_t count) {
  for (size_t n = 0; arguments && count <= kMaxCount && n < count; ++n) arguments[n] = nullptr;
  return WithBuilder(builder, __func__, [&] {
    if (count && !arguments) throw Failure{"there is nowhere to put the arguments"};
    if (count > kMaxCount) throw Failure{"a subgraph has at most 65536 arguments"};
    if (builder->open.size() > kMaxDepth) throw Failure{"subgraphs nest at most 32 deep"};
    const string indent = Indent(*builder);
    builder->open.push_back(&builder->blocks.emplace_back());
    for (size_t n = 0; n < count; ++n) arguments[n] = NewTensor(NewValue(*builder, kUnshaped));
    const std::vector<EsBuilderTensor *> taken(arguments, arguments + count);
    if (count) builder->open.back()->text = indent + "^arguments(" + Declarations(taken) + "):\n";
  });
}

ES_SHARED EsBuilderSubgraph *EsBuilderEndSubgraph(EsBuilder *builder,
                                                  EsBuilderTensor *const *results, size_t count) {
  Block *block = builder && builder->open.size() > 1 ? builder->open.back() : nullptr;
  const int status = WithBuilder(builder, __func__, [&] {
    if (!block) throw Failure{"no subgraph is open", true};
    if (!count || !results) throw Failure{"a subgraph needs at least one result", true};
    std::vector<const Value *> values;
    for (size_t n = 0; n < count; ++n) values.push_back(Usable(*builder, results[n], "a result"));
    block->text += Indent(*builder) + "gpu.yield " + Names(values) + " : " + Types(values) + "\n";
  });
  if (block) {  // It ends even if it has failed.
    block->is_open = false;
    builder->open.pop_back();
  }
  return status ? nullptr : Made(builder, __func__, [&] {
    const string region = "({\n" + std::move(block->text) + Indent(*builder) + "})";
    const Value value = Emit(*builder, "es.subgraph", {}, region, kSubgraph);
    return &builder->subgraphs.emplace_back(EsBuilderSubgraph{value, count});
  });
}

ES_SHARED size_t EsBuilderSubgraphResultCount(const EsBuilderSubgraph *subgraph) {
  return subgraph ? subgraph->result_count : 0;
}

ES_SHARED EsBuilderTensor *EsBuilderListItem(EsBuilderTensorList list, size_t index) {
  if (list.items && index < list.count) return list.items[index];
  if (list.items && list.count && list.items[0])
    Record(list.items[0]->builder, __func__, "the list has no such item");
  return nullptr;
}

ES_SHARED const char *EsBuilderText(EsBuilder *builder) {
  return Made(builder, __func__, [&] { return Text(*builder); });
}

ES_SHARED int EsBuilderSave(EsBuilder *builder, const char *path) {
  return WithBuilder(builder, __func__, [&] {
    if (!path) throw Failure{"the path is NULL"};
    const char *text = Text(*builder);
    std::FILE *file = std::fopen(path, "wb");
    const bool is_written = file && std::fputs(text, file) >= 0;
    if (!(file && std::fclose(file) == 0 && is_written))
      throw Failure{string("cannot write ") + path + ": " + std::strerror(errno)};
  });
}

ES_SHARED int EsBuilderCall(EsBuilder *builder, const EsBuilderOperator *op,
                            const EsBuilderArgument *arguments, size_t count,
                            EsBuilderTensorList *outputs) {
  if (!builder) builder = BuilderOf(arguments, count);
  return Attempt(builder, op->name, [&] {
    if (!builder) throw Failure{"every tensor is NULL, and there is no builder"};
    Call call(*builder, *op);
    for (size_t n = 0; n < count; ++n) call.Add(arguments[n]);
    call.Build(outputs);
  });
}
