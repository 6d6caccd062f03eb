#include <vector>

#include "es_builtin/es_builtin_ops.h"
#include "es_my_ops/es_my_ops_ops.h"

int main() {
  std::vector<float> weights(8 * 6);
  for (size_t n = 0; n < weights.size(); ++n) weights[n] = static_cast<float>(n) / 48 - 0.5f;

  es::GraphBuilder builder("network");
  es::Tensor scores = es::MatMul(builder.Input("x", {4, 8}), builder.Constant(weights, {8, 6}));
  builder.Output("y", es::Tanh(scores) * es::Swish(scores, 1.5));
  builder.Save("network.mlir");
}
