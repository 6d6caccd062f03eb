// RUN: milliner-opt %s --es-fuse --es-to-nest | FileCheck %s

!x = tensor<?x4xf32, ["n"]>

// A kernel takes its sizes before its buffers, and a graph's condition stays.
// CHECK: func.func private @[[KERNEL:.*]](%arg0: index, {{.*}}memref<?xf32>
// CHECK-LABEL: func.func @given(
// CHECK: "nest.require_size"() {message = "too long", size = "{{.*}}n{{.*}}"}
// CHECK: call @[[KERNEL]](
func.func @given(%x: !x) -> !x attributes {milliner.interface = {is_graph = true, parameters = [
  {name = "x", dtype = "float32", shape = ["n", 4], usage = "input"},
  {name = "y", dtype = "float32", shape = ["n", 4], usage = "output"}]}} {
  "es.require"() {size = "100 - n", message = "too long"} : () -> ()
  %0 = "es.tanh"(%x) : (!x) -> !x
  return %0 : !x
}

// A size is loaded from its buffer, which a loop's state gets along with the loop.
// CHECK-LABEL: func.func @measured(
// CHECK: scf.while
// CHECK: %[[COUNT:.*]] = memref.load {{.*}} : memref<1xi64>
// CHECK-NEXT: "nest.bind_size"(%[[COUNT]]) {size = "k"}
func.func @measured(%start: tensor<i64>, %go_on: tensor<i1>) -> tensor<i64> {
  %0 = scf.while (%count = %start) : (tensor<i64>) -> tensor<i64> {
    %holds = "es.truth"(%go_on) : (tensor<i1>) -> i1
    scf.condition(%holds) %count : tensor<i64>
  } do {
  ^step(%count: tensor<i64>):
    "es.measure"(%count) {size = "k"} : (tensor<i64>) -> ()
    %next = "es.size"() {size = "2 * k"} : () -> tensor<i64>
    scf.yield %next : tensor<i64>
  }
  return %0 : tensor<i64>
}

// CHECK-LABEL: func.func @seeded(
// CHECK: "nest.next_random_state"(%{{.*}}) : (memref<2xi64>)
func.func @seeded() -> tensor<2xui64> {
  %0 = "es.random_state"() : () -> tensor<2xui64>
  return %0 : tensor<2xui64>
}
