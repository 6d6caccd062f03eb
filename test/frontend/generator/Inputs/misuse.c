/* Prints the message for each mistake, one to a line. */
#include <stdio.h>
#include <stdlib.h>

#include "es_builtin/es_builtin_ops_c.h"
#include "es_mine/es_mine_ops_c.h"

static void Report(EsBuilder *builder, bool failed) {
  if (!failed || !EsBuilderLastError(builder) || (builder && EsBuilderText(builder))) abort();
  puts(EsBuilderLastError(builder));
  EsBuilderClearError(builder);
}

int main(void) {
  const int64_t two[] = {2}, negative[] = {-2}, vast[] = {INT64_MAX, INT64_MAX};
  EsBuilder *b = EsBuilderCreate("b"), *other = EsBuilderCreate("other");
  EsBuilderTensor *x = EsBuilderInput(b, "x", ES_FLOAT32, two, 1), *inner;
  EsBuilderTensor *foreign = EsBuilderInput(other, "x", ES_FLOAT32, two, 1);

  Report(NULL, !EsBuilderCreate(NULL));
  Report(NULL, !EsBuilderInput(NULL, "x", ES_FLOAT32, two, 1));
  Report(NULL, !EsRelu(NULL));
  Report(NULL, !EsConcat(NULL, 2, 0));
  Report(b, EsBuilderSave(b, "graph.mlir"));
  EsBuilderOutput(b, "y", x);
  Report(b, !EsAdd(x, NULL));
  Report(b, !EsAdd(x, EsRelu(EsAdd(x, foreign))));
  Report(b, !EsAffine(x, foreign, 1).change);
  Report(b, !EsReshape(x, NULL, 0));
  Report(b, !EsDigest(b, NULL, 0, 0, 0, 0, NULL, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL,
                      0));
  Report(b,
         !EsDigest(b, "", 0, 0, 0, 0, NULL, NULL, 3, NULL, 0, NULL, 0, NULL, 0, NULL, 0, NULL, 0));
  Report(b, !EsScatter(x, x, x, "\xff"));
  Report(b, !EsCast(x, 99));
  Report(b, !EsBuilderListItem(EsSplit(x, 2, 0, NULL, 0), 2));
  Report(b, !EsRunningSums(&x, 1, (size_t)-1).last);
  Report(b, !EsBuilderInput(b, "y", ES_FLOAT32, two, 1));
  Report(b, !EsBuilderInput(b, "z", ES_STRING, two, 1));
  Report(b, !EsBuilderInput(b, "z", ES_FLOAT32, negative, 1));
  Report(b, !EsBuilderInput(b, "z", ES_FLOAT32, NULL, 1));
  Report(b, !EsBuilderConstant(b, ES_FLOAT32, vast, 2, two));
  Report(b, !EsBuilderConstant(b, ES_FLOAT32, two, 1, NULL));
  Report(b, EsBuilderOutput(b, "z", foreign));
  Report(b, !EsIf(x, NULL, NULL).count);
  Report(b, !EsBuilderEndSubgraph(b, &x, 1));
  EsBuilderBeginSubgraph(b, &inner, 1);
  Report(b, EsBuilderSave(b, "graph.mlir"));
  Report(b, EsBuilderOutput(b, "z", inner));
  EsBuilderEndSubgraph(b, &inner, 1);
  Report(b, !EsRelu(inner));
  Report(b, EsBuilderSave(b, "no/such/folder.mlir"));

  const int status = EsBuilderSave(b, "graph.mlir");
  EsBuilderDestroy(b);
  EsBuilderDestroy(other);
  EsBuilderDestroy(NULL);
  return status;
}
