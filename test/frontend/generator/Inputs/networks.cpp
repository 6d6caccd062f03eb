// Saves the networks of test_languages.py, in the current folder, and prints what misuse throws.
#include <iostream>
#include <numeric>

#include "es_mine/es_mine_ops.h"

#include "es_builtin/es_builtin_ops.h"

namespace {

using es::Tensor;

es::Array Ramp(const es::Shape &shape) {
  std::vector<float> data(static_cast<size_t>(
      std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>())));
  for (size_t n = 0; n < data.size(); ++n) data[n] = (static_cast<float>(n % 17) - 8) / 16;
  return {data, shape};
}

void Layers() {
  es::GraphBuilder b("layers");
  Tensor x = b.Input("x", {2, 3, 5, 5});
  Tensor image = es::Conv2D(x, Ramp({4, 3, 3, 3}), b.Constant(Ramp({4})), {2}, {1, 1}, {1});
  Tensor normal = es::LayerNorm(es::Reshape(es::Relu(image), {2, -1}), {}, Ramp({36}));
  std::vector<Tensor> halves = es::Split(es::MatMul(normal, Ramp({36, 10})), 2, 1);
  Tensor gated = es::Tanh(halves[0]) * es::Sigmoid(halves[1] * 0.1);
  b.Output("y", es::Softmax(es::Concat({gated, -gated}, 1)));
  Tensor kept = es::Where({true, false, true, true, false}, gated, 1);
  b.Output("total \"\xc3\xa9\"", es::Cast(es::ReduceSum(kept, {0}), ES_FLOAT64));
  b.Save("layers.mlir");
}

void Control() {
  es::GraphBuilder b("control");
  const auto step = [](Tensor n, Tensor count) -> es::TensorList {
    auto next =
        es::If(es::Equal(es::And(n, 1), 0), [&] { return n / 2; }, [&] { return 3 * n + 1; });
    return {next[0], count + 1};
  };
  const es::Subgraph goes_on(2, [](const std::vector<Tensor> &state) {
    return es::TensorList{es::Less(1, state[0])};
  });
  b.Output("steps", es::While({b.Input("start", {}, ES_INT64), 0}, goes_on, step)[1]);
  b.Save(std::string("control.mlir"));
}

void Open() {
  es::GraphBuilder b("sized");
  const int64_t length = b.Size("it's \\ \xc3\xa9", 1, 64);
  Tensor x = b.Input("x", {"batch", length, "depth"});
  Tensor rows = es::Reshape(es::MatMul(x, Ramp({4, 6})), {length, b.Size("batch"), -1});
  b.Output("y", rows / es::Cast(b.Constant(int64_t{0}) + length, ES_FLOAT32));
  b.Save("sized.mlir");
}

void Users() {
  es::GraphBuilder b("users");
  Tensor x = b.Input("x", {3, 7});
  const auto sums = es::RunningSums({es::Affine(x).y, es::Affine(x, 2, 3).change, es::Neg(x)}, 3);
  Tensor chained = es::Chain(
      sums.last, {[](Tensor y) { return es::Tanh(y); }, [&](auto y) { return y * sums.sums[1]; }},
      [](Tensor y, Tensor first) { return y - first; });
  b.Output("y", es::Relu(es::Dense(chained, Ramp({7, 5}))));
  b.Output("defaults", es::Digest(b, ""));
  b.Output("given", es::Digest(b, "\"\\\n\xc3\xa9", INT64_MIN, -1e300, true, ES_INT64,
                               {std::vector<int16_t>{-3, 4}, {2, 1}}, {5}, {0.1, 2}, {false, true},
                               {"xyz"}, {ES_BOOL, ES_QINT8}, {{1, 2}, {}}));
  b.Save("users.mlir");
}

void Refused(const std::function<void()> &misuse) {
  try {
    misuse();
    std::cout << "accepted\n";
  } catch (const es::Error &error) {
    std::cout << error.what() << "\n";
  }
}

void Misuse() {
  es::GraphBuilder b("b");
  Tensor x = b.Input("x", {2}), inner;
  Tensor foreign = es::GraphBuilder("gone").Input("x", {2});
  Refused([&] { es::Relu(Tensor()); });
  Refused([&] { x + Tensor(); });
  Refused([&] { x + foreign; });
  Refused([&] { es::builtin::Neg(2); });
  Refused([&] { es::Digest(b, nullptr); });
  Refused([&] { es::Split(x, -1); });
  Refused([&] { b.Constant(std::vector<float>(5), {2, 3}); });
  const auto fails = [&]() -> Tensor {
    inner = -x;
    throw es::Error("mine");
  };
  Refused([&] { es::If(x, fails, fails); });
  Refused([&] { es::Relu(inner); });
  Refused([&] { b.Save("no output.mlir"); });
  b.Output("y", x);
  Refused([&] { b.ToText(); });
}

}  // namespace

int main() {
  Layers();
  Control();
  Open();
  Users();
  Misuse();
}
