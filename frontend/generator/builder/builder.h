/* The graph builder behind the ES functions. It ships with Milliner, and is C99.
 *
 * A builder records calls, and saves them as text that `milliner compile` reads. It knows no
 * shapes: Milliner infers them, and reports a mistake in them at its line of that text.
 *
 * A call that fails returns NULL, an empty list or a status other than 0, and its builder then
 * refuses to save. So one check at the end is enough.
 *
 * The builder owns all that it returns, and copies all that it is given. Use each builder from one
 * thread at a time.
 */
#ifndef ES_BUILDER_H
#define ES_BUILDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct EsBuilder EsBuilder;
typedef struct EsBuilderTensor EsBuilderTensor;
typedef struct EsBuilderSubgraph EsBuilderSubgraph;

/* An element type. Tensors hold those up to ES_BFLOAT16 here; attributes can name the rest. */
typedef int32_t EsBuilderType;
enum {
  ES_BOOL = 12,
  ES_INT8 = 2, ES_INT16 = 6, ES_INT32 = 3, ES_INT64 = 9,
  ES_UINT8 = 4, ES_UINT16 = 7, ES_UINT32 = 8, ES_UINT64 = 10,
  ES_FLOAT16 = 1, ES_FLOAT32 = 0, ES_FLOAT64 = 11, ES_BFLOAT16 = 27,

  ES_STRING = 13, ES_DUAL_SUB_INT8 = 14, ES_DUAL_SUB_UINT8 = 15, ES_COMPLEX64 = 16,
  ES_COMPLEX128 = 17, ES_QINT8 = 18, ES_QINT16 = 19, ES_QINT32 = 20, ES_QUINT8 = 21,
  ES_QUINT16 = 22, ES_RESOURCE = 23, ES_STRING_REF = 24, ES_DUAL = 25, ES_VARIANT = 26,
  ES_UNDEFINED = 28, ES_INT4 = 29, ES_UINT1 = 30, ES_INT2 = 31, ES_UINT2 = 32, ES_COMPLEX32 = 33,
  ES_HIFLOAT8 = 34, ES_FLOAT8_E5M2 = 35, ES_FLOAT8_E4M3FN = 36, ES_FLOAT8_E8M0 = 37,
  ES_FLOAT6_E3M2 = 38, ES_FLOAT6_E2M3 = 39, ES_FLOAT4_E2M1 = 40, ES_FLOAT4_E1M2 = 41
};

/* A dynamic output. */
typedef struct {
  EsBuilderTensor *const *items;
  size_t count;
} EsBuilderTensorList;

/* One row of a ListListInt attribute. */
typedef struct {
  const int64_t *items;
  size_t count;
} EsBuilderIntList;

/* A Tensor attribute. Its elements are dense and row-major. */
typedef struct {
  EsBuilderType type;
  const int64_t *shape;
  size_t rank;
  const void *data;
} EsBuilderArray;

EsBuilder *EsBuilderCreate(const char *name);
void EsBuilderDestroy(EsBuilder *builder);

/* Why the builder has failed, or NULL if it has not. A NULL that comes of an earlier failure does
 * not replace that one's message. With NULL for `builder`, it gives this thread's last failure
 * in a call that had no way to find a builder. */
const char *EsBuilderLastError(const EsBuilder *builder);
/* Go on after a failure. Beware that its NULL passes for an optional input that is left out. */
void EsBuilderClearError(EsBuilder *builder);

/* A number that stands for an open size, in the shape of an input and after that wherever a built-in
 * operator takes a size. As an `EsBuilderInteger` it is an int64 tensor. It is no use for
 * arithmetic. A name gives the same size each time; bounds, both included, come with its first use. */
int64_t EsBuilderSize(EsBuilder *builder, const char *name);
int64_t EsBuilderBoundedSize(EsBuilder *builder, const char *name, int64_t low, int64_t high);

/* The compiled function takes its inputs, and then its outputs, in the order of these calls. */
EsBuilderTensor *EsBuilderInput(EsBuilder *builder, const char *name, EsBuilderType type,
                                const int64_t *shape, size_t rank);
int EsBuilderOutput(EsBuilder *builder, const char *name, EsBuilderTensor *tensor);

EsBuilderTensor *EsBuilderConstant(EsBuilder *builder, EsBuilderType type, const int64_t *shape,
                                   size_t rank, const void *data);
/* Constants that take the element type of the tensors beside them, as Python's numbers do. */
EsBuilderTensor *EsBuilderNumber(EsBuilder *builder, double value);
EsBuilderTensor *EsBuilderInteger(EsBuilder *builder, int64_t value);
EsBuilderTensor *EsBuilderLiteral(EsBuilder *builder, EsBuilderType type, const int64_t *shape,
                                  size_t rank, const void *data);

/* The calls between these two make a subgraph, which may use any tensor from outside it. The first
 * fills `arguments` with the tensors that it takes. Subgraphs nest. */
int EsBuilderBeginSubgraph(EsBuilder *builder, EsBuilderTensor **arguments, size_t count);
EsBuilderSubgraph *EsBuilderEndSubgraph(EsBuilder *builder, EsBuilderTensor *const *results,
                                        size_t count);
size_t EsBuilderSubgraphResultCount(const EsBuilderSubgraph *subgraph);

/* NULL if there is no such item, as in the list from a call that failed. */
EsBuilderTensor *EsBuilderListItem(EsBuilderTensorList list, size_t index);

/* The graph so far, as `es` text. It lasts until the next of these two calls. */
const char *EsBuilderText(EsBuilder *builder);
int EsBuilderSave(EsBuilder *builder, const char *path);

/* The rest is for generated code. */

typedef enum {
  ES_ROLE_INPUT, ES_ROLE_DYNAMIC_INPUT, ES_ROLE_SUBGRAPH, ES_ROLE_OUTPUT, ES_ROLE_DYNAMIC_OUTPUT,
  ES_ROLE_INT, ES_ROLE_FLOAT, ES_ROLE_BOOL, ES_ROLE_STRING, ES_ROLE_TYPE, ES_ROLE_TENSOR,
  ES_ROLE_LIST_INT, ES_ROLE_LIST_FLOAT, ES_ROLE_LIST_BOOL, ES_ROLE_LIST_STRING, ES_ROLE_LIST_TYPE,
  ES_ROLE_LIST_LIST_INT
} EsBuilderRole;

typedef struct {
  const char *name;
  EsBuilderRole role;
  bool required;
  const void *items;
  size_t count;
} EsBuilderArgument;

typedef struct {
  const char *name;
  const char *op;        /* In the `es` dialect. */
  const char *prototype; /* For "es.custom". */
  bool built_in;
} EsBuilderOperator;

/* Fills `outputs` with a list for each output among `arguments`. `builder` may be NULL. */
int EsBuilderCall(EsBuilder *builder, const EsBuilderOperator *op,
                  const EsBuilderArgument *arguments, size_t count, EsBuilderTensorList *outputs);

#ifdef __cplusplus
}
#endif
#endif
