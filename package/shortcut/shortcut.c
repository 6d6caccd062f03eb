// A base class that repeats, without Python, a call that Python has checked.
//
// It holds no rule of its own. A call takes the shortcut if its arguments have the types, shapes
// and strides of one that `_remember` was given, and goes to the method `_call` otherwise.

#include <stdbool.h>

#include "cpython.h"

// As in plan.py.
enum { MOST_WORDS = 256, MOST_FLOATS = 8 };
enum kind { ARRAY, ELEMENT, INTEGER, FLOAT, DOUBLE, STATE };

enum { MOST_PLANS = 256, MOST_AXES = 64, MOST_GIVEN = MOST_WORDS + MOST_FLOATS };

// What an argument must be like, and which `slot` of the frame it fills.
struct input {
  int kind, slot, rank, flags;
  long long low, high, offset;
  PyObject *name, *type, *detail;  // That is an array's dtype, or a state's sizes.
  const int64_t *axes;             // The shape, and then the strides.
};

// The library allocates it if its shape holds a -1. The slots after `slot` then get those sizes.
struct output {
  int slot, rank, item_bytes, is_allocated;
  PyObject *dtype;
  const int64_t *shape;
};

struct plan {
  int users;          // A call in another thread may outlast the plan's place in the table.
  PyObject *source;   // It owns all that the plan points to.
  unsigned long long function, release;
  int is_graph, by_position, input_count, output_count, word_count;
  const int64_t *words;  // With the sizes filled in.
  struct output *outputs;
  struct input inputs[];
};

typedef struct {
  PyObject head;
  int count, latest, oldest;
  struct plan *plans[MOST_PLANS];
} Shortcut;

struct frame {
  int64_t words[MOST_WORDS];
  union {
    double wide;
    float narrow;
  } floats[MOST_FLOATS];
};

struct given {
  intptr_t by_position, count;
  PyObject *names[MOST_GIVEN], *values[MOST_GIVEN];
};

static PyObject *array_type, *handle_name;
static PyArray_NewFromDescr *new_from_descr;

static PyObject *none(void) {
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

static bool is_equal(PyObject *a, PyObject *b) {
  return a == b || PyObject_RichCompareBool(a, b, Py_EQ) == 1;
}

static void drop(struct plan *plan) {
  if (!plan || --plan->users) return;
  Py_DecRef(plan->source);
  PyMem_Free(plan);
}

// Matching a call to a plan.

static bool gather(PyObject *values, PyObject *named, struct given *given) {
  given->by_position = PyTuple_Size(values);
  given->count = given->by_position + (named ? PyDict_Size(named) : 0);
  if (given->count > MOST_GIVEN) return false;
  intptr_t at = 0;
  for (; at < given->by_position; at++) given->values[at] = PyTuple_GetItem(values, at);
  for (intptr_t place = 0; at < given->count; at++)
    PyDict_Next(named, &place, &given->names[at], &given->values[at]);
  return true;
}

static bool take_array(const struct input *input, const PyArrayObject *array, int64_t *word) {
  if (array->rank != input->rank || (array->flags & input->flags) != input->flags) return false;
  const int64_t *shape = input->axes, *strides = shape + input->rank;
  for (int axis = 0; axis < input->rank; axis++)
    if (array->shape[axis] != shape[axis] || array->strides[axis] != strides[axis]) return false;
  *word = (intptr_t)array->data - input->offset;
  return is_equal(array->dtype, input->detail);
}

static bool take_state(const struct input *input, PyObject *state, int64_t *word) {
  PyObject *handle = PyObject_GetAttr(state, handle_name);
  if (!handle) return false;
  bool fits = is_equal(PyTuple_GetItem(handle, 0), input->detail);
  if (fits) *word = PyLong_AsLongLong(PyTuple_GetItem(handle, 1));
  Py_DecRef(handle);
  return fits;
}

static bool take(const struct input *input, PyObject *value, struct frame *frame) {
  if (value->type != input->type) return false;
  int64_t *word = &frame->words[input->slot];
  switch (input->kind) {
    case ARRAY:
      return take_array(input, (PyArrayObject *)value, word);
    case ELEMENT:  // A NumPy scalar, whose value follows its head.
      *word = (intptr_t)(value + 1);
      return true;
    case INTEGER:
      *word = PyLong_AsLongLong(value);
      return input->low <= *word && *word <= input->high && (*word != -1 || !PyErr_Occurred());
    case FLOAT:
      frame->floats[input->slot].narrow = (float)PyFloat_AsDouble(value);
      return !PyErr_Occurred();
    case DOUBLE:
      frame->floats[input->slot].wide = PyFloat_AsDouble(value);
      return !PyErr_Occurred();
    default:
      return take_state(input, value, word);
  }
}

static bool fill(const struct plan *plan, const struct given *given, struct frame *frame) {
  if (given->count != plan->input_count || given->by_position != plan->by_position) return false;
  for (int slot = 0; slot < plan->word_count; slot++) frame->words[slot] = plan->words[slot];
  for (int at = 0; at < plan->input_count; at++) {
    const struct input *input = &plan->inputs[at];
    bool is_in_place = at < plan->by_position || is_equal(given->names[at], input->name);
    if (!is_in_place || !take(input, given->values[at], frame)) {
      PyErr_Clear();
      return false;
    }
  }
  return true;
}

// The caller must drop the plan. The search starts from the one that served last.
static struct plan *find(Shortcut *self, const struct given *given, struct frame *frame) {
  for (int left = self->count, at = self->latest; left--; at = at + 1 < self->count ? at + 1 : 0) {
    struct plan *plan = self->plans[at];
    plan->users++;
    if (fill(plan, given, frame)) {
      self->latest = at;
      return plan;
    }
    drop(plan);
  }
  return NULL;
}

// Calling. On x86-64 and AArch64, integers and floats take separate registers, and a function
// ignores arguments past its own. So a few prototypes serve for all.

#define TIMES_8(each, n) \
  each(n), each(n + 1), each(n + 2), each(n + 3), each(n + 4), each(n + 5), each(n + 6), each(n + 7)
#define TIMES_32(each, n) \
  TIMES_8(each, n), TIMES_8(each, n + 8), TIMES_8(each, n + 16), TIMES_8(each, n + 24)
#define TIMES_128(each, n) \
  TIMES_32(each, n), TIMES_32(each, n + 32), TIMES_32(each, n + 64), TIMES_32(each, n + 96)
#define TIMES_256(each, n) TIMES_128(each, n), TIMES_128(each, n + 128)
#define WORD_TYPE(n) int64_t
#define FLOAT_TYPE(n) double
#define WORD(n) frame->words[n]
#define FLOAT(n) frame->floats[n].wide
#define CALL(times)                                                                            \
  ((int32_t (*)(times(WORD_TYPE, 0), TIMES_8(FLOAT_TYPE, 0)))plan->function)(times(WORD, 0), \
                                                                             TIMES_8(FLOAT, 0))

// What a nest returns means nothing.
static int32_t invoke(const struct plan *plan, const struct frame *frame) {
  void *thread = PyEval_SaveThread();
  int count = plan->word_count;
  int32_t status = count <= 8 ? CALL(TIMES_8) : count <= 32 ? CALL(TIMES_32) : CALL(TIMES_256);
  PyEval_RestoreThread(thread);
  return status;
}

static PyObject *new_array(const struct output *output, const int64_t *shape) {
  Py_IncRef(output->dtype);
  return new_from_descr(array_type, output->dtype, output->rank, shape, NULL, NULL, 0, NULL);
}

// `answers` has the address of what the library allocated, and then the sizes that it measured.
static PyObject *copied(const struct output *output, const int64_t *answers) {
  const char *data = (const char *)*answers++;
  int64_t shape[MOST_AXES], bytes = output->item_bytes;
  for (int axis = 0; axis < output->rank; axis++)
    bytes *= shape[axis] = output->shape[axis] < 0 ? *answers++ : output->shape[axis];
  PyObject *array = new_array(output, shape);
  if (array) __builtin_memcpy(((PyArrayObject *)array)->data, data, (size_t)bytes);
  return array;
}

// Takes over the arrays.
static PyObject *result_of(PyObject **arrays, int count, bool is_whole) {
  if (is_whole && count == 1) return arrays[0];
  PyObject *tuple = is_whole ? PyTuple_New(count) : NULL;
  for (int at = 0; at < count; at++)
    if (tuple)
      PyTuple_SetItem(tuple, at, arrays[at]);
    else
      Py_DecRef(arrays[at]);
  return tuple;
}

// Null if the graph fails with a `status`, or if Python has an error.
static PyObject *run_graph(const struct plan *plan, struct frame *frame, int32_t *status) {
  PyObject *arrays[MOST_WORDS];
  int64_t answers[MOST_WORDS];
  for (int at = 0; at < plan->output_count; at++) {
    const struct output *output = &plan->outputs[at];
    int slot = output->slot;
    if (output->is_allocated) {
      arrays[at] = NULL;
      frame->words[slot] = (intptr_t)&answers[slot];
      for (int axis = 0; axis < output->rank; axis++)
        if (output->shape[axis] < 0) slot++, frame->words[slot] = (intptr_t)&answers[slot];
    } else {
      if (!(arrays[at] = new_array(output, output->shape))) return result_of(arrays, at, false);
      frame->words[slot] = (intptr_t)((PyArrayObject *)arrays[at])->data;
    }
  }
  bool is_whole = !(*status = invoke(plan, frame));
  for (int at = 0; !*status && at < plan->output_count; at++) {
    const struct output *output = &plan->outputs[at];
    if (!output->is_allocated) continue;
    is_whole = is_whole && (arrays[at] = copied(output, &answers[output->slot]));
    ((void (*)(int64_t))plan->release)(answers[output->slot]);
  }
  return result_of(arrays, plan->output_count, is_whole);
}

static PyObject *call(Shortcut *self, PyObject *values, PyObject *named) {
  struct given given;
  struct frame frame;
  struct plan *plan = gather(values, named, &given) ? find(self, &given, &frame) : NULL;
  PyObject *keywords = named ? named : &_Py_NoneStruct;
  if (!plan) return PyObject_CallMethod(&self->head, "_call", "OO", values, keywords);
  int32_t status = 0;
  if (!plan->is_graph) invoke(plan, &frame);
  PyObject *result = plan->is_graph ? run_graph(plan, &frame, &status) : none();
  drop(plan);
  if (!status) return result;
  return PyObject_CallMethod(&self->head, "_fail", "iOO", status, values, keywords);
}

// Remembering.

static bool read_input(PyObject *source, struct input *input) {
  PyObject *axes;
  return PyArg_ParseTuple(source, "OOiiiiLLLOS", &input->name, &input->type, &input->kind,
                          &input->slot, &input->rank, &input->flags, &input->low, &input->high,
                          &input->offset, &input->detail, &axes) &&
         (input->axes = (const int64_t *)PyBytes_AsString(axes));
}

static bool read_output(PyObject *source, struct output *output) {
  PyObject *shape;
  return PyArg_ParseTuple(source, "iiipOS", &output->slot, &output->rank, &output->item_bytes,
                          &output->is_allocated, &output->dtype, &shape) &&
         (output->shape = (const int64_t *)PyBytes_AsString(shape));
}

static struct plan *read_plan(PyObject *source) {
  struct plan head = {.users = 1, .source = source};
  PyObject *words, *inputs, *outputs;
  if (!PyArg_ParseTuple(source, "KKpiiSOO", &head.function, &head.release, &head.is_graph,
                        &head.by_position, &head.word_count, &words, &inputs, &outputs))
    return NULL;
  head.words = (const int64_t *)PyBytes_AsString(words);
  head.input_count = (int)PyTuple_Size(inputs);
  head.output_count = (int)PyTuple_Size(outputs);
  size_t bytes = head.input_count * sizeof(struct input);
  bytes += head.output_count * sizeof(struct output);
  struct plan *plan = PyMem_Calloc(1, sizeof head + bytes);
  if (!plan) return (struct plan *)PyErr_NoMemory();
  *plan = head;
  plan->outputs = (struct output *)&plan->inputs[plan->input_count];
  Py_IncRef(source);
  bool is_read = true;
  for (int at = 0; is_read && at < plan->input_count; at++)
    is_read = read_input(PyTuple_GetItem(inputs, at), &plan->inputs[at]);
  for (int at = 0; is_read && at < plan->output_count; at++)
    is_read = read_output(PyTuple_GetItem(outputs, at), &plan->outputs[at]);
  if (is_read) return plan;
  drop(plan);
  return NULL;
}

// `_remember(plan, values, named)` keeps the plan, if it is the first that serves that call.
static PyObject *remember(PyObject *object, PyObject *arguments) {
  Shortcut *self = (Shortcut *)object;
  PyObject *source, *values, *named;
  if (!PyArg_ParseTuple(arguments, "OOO", &source, &values, &named)) return NULL;
  struct plan *plan = read_plan(source), *other = NULL;
  if (!plan) return NULL;
  struct given given;
  struct frame frame;
  bool serves = gather(values, named, &given) && fill(plan, &given, &frame);
  if (serves && !(other = find(self, &given, &frame))) {
    self->latest = self->count < MOST_PLANS ? self->count++ : self->oldest;
    self->oldest = (self->latest + 1) % MOST_PLANS;
    other = self->plans[self->latest];
    self->plans[self->latest] = plan;
    plan = NULL;
  }
  drop(other);
  drop(plan);
  return none();
}

static void destroy(Shortcut *self) {
  PyObject *type = self->head.type;
  for (int at = 0; at < self->count; at++) drop(self->plans[at]);
  ((void (*)(void *))PyType_GetSlot(type, Py_tp_free))(self);
  Py_DecRef(type);
}

static bool import_numpy(void) {
  PyObject *module = PyImport_ImportModule("numpy._core._multiarray_umath");
  PyObject *capsule = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
  void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  Py_DecRef(capsule);
  Py_DecRef(module);
  if (!table) return false;
  array_type = table[NPY_API_ARRAY_TYPE];
  new_from_descr = (PyArray_NewFromDescr *)table[NPY_API_NEW_FROM_DESCR];
  return true;
}

PyObject *PyInit__shortcut(void) {
  static PyMethodDef methods[] = {{"_remember", remember, METH_VARARGS, NULL}, {0}};
  static PyType_Slot slots[] = {
      {Py_tp_call, call}, {Py_tp_dealloc, destroy}, {Py_tp_methods, methods}, {0}};
  static PyType_Spec spec = {"milliner.Shortcut", sizeof(Shortcut), 0, Py_TPFLAGS_BASETYPE, slots};
  static PyModuleDef definition = {.head.references = 1, .name = "_shortcut", .size = -1};
  if (!import_numpy() || !(handle_name = PyUnicode_InternFromString("_handle"))) return NULL;
  PyObject *type = PyType_FromSpec(&spec);
  PyObject *module = type ? PyModule_Create2(&definition, PYTHON_ABI_VERSION) : NULL;
  if (module && PyModule_AddObjectRef(module, "Shortcut", type) < 0) {
    Py_DecRef(module);
    module = NULL;
  }
  Py_DecRef(type);
  return module;
}
