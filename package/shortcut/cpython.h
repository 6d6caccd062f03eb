// What the shortcut uses of CPython's stable ABI and NumPy's, on 64-bit systems. Declaring it here
// lets one compiler build for every system, and spares users Python's headers.

#include <stddef.h>
#include <stdint.h>

typedef struct PyObject {
  intptr_t references;
  struct PyObject *type;
} PyObject;

typedef struct {
  const char *name;
  PyObject *(*function)(PyObject *, PyObject *);
  int flags;
  const char *doc;
} PyMethodDef;

typedef struct {
  int slot;
  void *value;
} PyType_Slot;

typedef struct {
  const char *name;
  int basic_size, item_size;
  unsigned flags;
  PyType_Slot *slots;
} PyType_Spec;

typedef struct {
  PyObject head;
  void *base[3];
  const char *name, *doc;
  intptr_t size;
  void *optional[5];
} PyModuleDef;

enum { METH_VARARGS = 1, PYTHON_ABI_VERSION = 3, Py_TPFLAGS_BASETYPE = 1 << 10 };
enum { Py_tp_call = 50, Py_tp_dealloc = 52, Py_tp_methods = 64, Py_tp_free = 74 };

extern PyObject _Py_NoneStruct;

void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);
int PyArg_ParseTuple(PyObject *, const char *, ...);
char *PyBytes_AsString(PyObject *);
void *PyCapsule_GetPointer(PyObject *, const char *);
int PyDict_Next(PyObject *, intptr_t *, PyObject **, PyObject **);
intptr_t PyDict_Size(PyObject *);
void PyErr_Clear(void);
PyObject *PyErr_NoMemory(void);
PyObject *PyErr_Occurred(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject *);
PyObject *PyImport_ImportModule(const char *);
long long PyLong_AsLongLong(PyObject *);
void *PyMem_Calloc(size_t, size_t);
void PyMem_Free(void *);
int PyModule_AddObjectRef(PyObject *, const char *, PyObject *);
PyObject *PyModule_Create2(PyModuleDef *, int);
PyObject *PyObject_CallMethod(PyObject *, const char *, const char *, ...);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
PyObject *PyObject_GetAttrString(PyObject *, const char *);
int PyObject_RichCompareBool(PyObject *, PyObject *, int);
PyObject *PyTuple_GetItem(PyObject *, intptr_t);
PyObject *PyTuple_New(intptr_t);
int PyTuple_SetItem(PyObject *, intptr_t, PyObject *);
intptr_t PyTuple_Size(PyObject *);
PyObject *PyType_FromSpec(PyType_Spec *);
void *PyType_GetSlot(PyObject *, int);
PyObject *PyUnicode_InternFromString(const char *);

enum { Py_EQ = 2 };

typedef struct {
  PyObject head;
  char *data;
  int rank;
  const int64_t *shape, *strides;
  PyObject *base, *dtype;
  int flags;
} PyArrayObject;

typedef PyObject *PyArray_NewFromDescr(PyObject *type, PyObject *dtype, int rank,
                                       const int64_t *shape, const int64_t *strides, void *data,
                                       int flags, PyObject *owner);

enum { NPY_API_ARRAY_TYPE = 2, NPY_API_NEW_FROM_DESCR = 94 };  // Places in NumPy's table.
