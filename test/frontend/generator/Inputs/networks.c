/* Saves the networks of test_languages.py, in the current folder. */
#include <stdio.h>

#include "es_builtin/es_builtin_ops_c.h"
#include "es_mine/es_mine_ops_c.h"

#define INTS(...) (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)
#define TENSORS(...) \
  (EsBuilderTensor *[]){__VA_ARGS__}, sizeof((EsBuilderTensor *[]){__VA_ARGS__}) / sizeof(void *)

static EsBuilderTensor *Ramp(EsBuilder *b, const int64_t *shape, size_t rank) {
  float data[512];
  for (int n = 0; n < 512; ++n) data[n] = (float)(n % 17 - 8) / 16;
  return EsBuilderConstant(b, ES_FLOAT32, shape, rank, data);
}

static void Layers(EsBuilder *b) {
  EsBuilderTensor *x = EsBuilderInput(b, "x", ES_FLOAT32, INTS(2, 3, 5, 5));
  EsBuilderTensor *image =
      EsConv2D(x, Ramp(b, INTS(4, 3, 3, 3)), Ramp(b, INTS(4)), INTS(2), NULL, 0, INTS(1), 1);
  EsBuilderTensor *rows = EsReshape(EsRelu(image), INTS(2, -1));
  EsBuilderTensor *normal = EsLayerNorm(rows, NULL, Ramp(b, INTS(36)), -1, 1e-5);
  EsBuilderTensorList halves = EsSplit(EsMatMul(normal, Ramp(b, INTS(36, 10))), 2, 1, NULL, 0);
  EsBuilderTensor *gated =
      EsMul(EsTanh(EsBuilderListItem(halves, 0)),
            EsSigmoid(EsMul(EsBuilderListItem(halves, 1), EsBuilderNumber(b, 0.1))));
  EsBuilderOutput(b, "y", EsSoftmax(EsConcat(TENSORS(gated, (EsNeg)(gated)), 1), -1));
  const bool flags[] = {true, false, true, true, false};
  EsBuilderTensor *kept =
      EsWhere(EsBuilderConstant(b, ES_BOOL, INTS(5), flags), gated, EsBuilderInteger(b, 1));
  EsBuilderOutput(b, "total \"\xc3\xa9\"", EsCast(EsReduceSum(kept, INTS(0), false), ES_FLOAT64));
}

static void Control(EsBuilder *b) {
  EsBuilderTensor *start = EsBuilderInput(b, "start", ES_INT64, NULL, 0), *state[2];
  EsBuilderBeginSubgraph(b, state, 2);
  EsBuilderSubgraph *goes_on =
      EsBuilderEndSubgraph(b, TENSORS(EsLess(EsBuilderInteger(b, 1), state[0])));

  EsBuilderBeginSubgraph(b, state, 2);
  EsBuilderTensor *n = state[0], *one = EsBuilderInteger(b, 1);
  EsBuilderBeginSubgraph(b, NULL, 0);
  EsBuilderSubgraph *halve = EsBuilderEndSubgraph(b, TENSORS(EsDiv(n, EsBuilderInteger(b, 2))));
  EsBuilderBeginSubgraph(b, NULL, 0);
  EsBuilderSubgraph *triple =
      EsBuilderEndSubgraph(b, TENSORS(EsAdd(EsMul(EsBuilderInteger(b, 3), n), one)));
  EsBuilderTensorList next = EsIf(EsEqual(EsAnd(n, one), EsBuilderInteger(b, 0)), halve, triple);
  EsBuilderSubgraph *step =
      EsBuilderEndSubgraph(b, TENSORS(EsBuilderListItem(next, 0), EsAdd(state[1], one)));

  EsBuilderTensorList last = EsWhile(TENSORS(start, EsBuilderInteger(b, 0)), goes_on, step);
  EsBuilderOutput(b, "steps", EsBuilderListItem(last, 1));
}

static void Open(EsBuilder *b) {
  const int64_t length = EsBuilderBoundedSize(b, "it's \\ \xc3\xa9", 1, 64), zero = 0;
  const int64_t batch = EsBuilderSize(b, "batch"), depth = EsBuilderSize(b, "depth");
  EsBuilderTensor *x = EsBuilderInput(b, "x", ES_FLOAT32, INTS(batch, length, depth));
  EsBuilderTensor *rows = EsReshape(EsMatMul(x, Ramp(b, INTS(4, 6))), INTS(length, batch, -1));
  EsBuilderTensor *count =
      EsAdd(EsBuilderConstant(b, ES_INT64, NULL, 0, &zero), EsBuilderInteger(b, length));
  EsBuilderOutput(b, "y", EsDiv(rows, EsCast(count, ES_FLOAT32)));
}

static void Users(EsBuilder *b) {
  EsBuilderTensor *x = EsBuilderInput(b, "x", ES_FLOAT32, INTS(3, 7)), *taken[2];
  EsAffineOutputs plain = EsAffine(x, NULL, 0.5), biased = EsAffine(x, EsBuilderNumber(b, 2), 3);
  EsRunningSumsOutputs sums = EsRunningSums(TENSORS(plain.y, biased.change, EsNeg(x)), 3);

  EsBuilderSubgraph *stages[2];
  EsBuilderBeginSubgraph(b, taken, 1);
  stages[0] = EsBuilderEndSubgraph(b, TENSORS(EsTanh(taken[0])));
  EsBuilderBeginSubgraph(b, taken, 1);
  stages[1] = EsBuilderEndSubgraph(b, TENSORS(EsMul(taken[0], EsBuilderListItem(sums.sums, 1))));
  EsBuilderBeginSubgraph(b, taken, 2);
  EsBuilderSubgraph *finish = EsBuilderEndSubgraph(b, TENSORS(EsSub(taken[0], taken[1])));
  EsBuilderOutput(
      b, "y", EsRelu(EsDense(EsChain(sums.last, stages, 2, finish), Ramp(b, INTS(7, 5)), false)));

  EsBuilderOutput(b, "defaults", EsDigest(b, "", 9, 1e-5, false, ES_FLOAT16, NULL, NULL, 0, NULL, 0,
                                          NULL, 0, NULL, 0, NULL, 0, NULL, 0));
  const EsBuilderArray array = {ES_INT16, INTS(2, 1), (const int16_t[]){-3, 4}};
  const EsBuilderIntList rows[] = {{INTS(1, 2)}, {NULL, 0}};
  EsBuilderOutput(
      b, "given",
      EsDigest(b, "\"\\\n\xc3\xa9", INT64_MIN, -1e300, true, ES_INT64, &array, INTS(5),
               (const double[]){0.1, 2}, 2, (const bool[]){false, true}, 2, (const char *[]){"xyz"},
               1, (const EsBuilderType[]){ES_BOOL, ES_QINT8}, 2, rows, 2));
}

static int Save(void (*network)(EsBuilder *), const char *name, const char *path) {
  EsBuilder *builder = EsBuilderCreate(name);
  network(builder);
  const int status = EsBuilderSave(builder, path);
  if (status) fprintf(stderr, "%s\n", EsBuilderLastError(builder));
  EsBuilderDestroy(builder);
  return status;
}

int main(void) {
  return Save(Layers, "layers", "layers.mlir") || Save(Control, "control", "control.mlir") ||
         Save(Open, "sized", "sized.mlir") || Save(Users, "users", "users.mlir");
}
