// RUN: milliner-opt %s --es-to-nest | FileCheck %s

// What is not yet on buffers, or is no group of es ops, waits as it is.
// CHECK-LABEL: @waiting(
// CHECK: scf.execute_region
// CHECK-NEXT: "es.constant"
// CHECK-NEXT: "es.truth"
// CHECK-NEXT: scf.yield
// CHECK: scf.execute_region
// CHECK-NEXT: scf.yield
func.func @waiting(%i: index) -> (i1, index) {
  %tensor = ub.poison : tensor<i1>
  %0 = scf.execute_region -> i1 {
    %unused = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
    %holds = "es.truth"(%tensor) : (tensor<i1>) -> i1
    scf.yield %holds : i1
  }
  %1 = scf.execute_region -> index {
    scf.yield %i : index
  }
  return %0, %1 : i1, index
}

// CHECK-LABEL: @waiting_kernel(
// CHECK: "es.custom"
func.func @waiting_kernel() {
  %tensor = ub.poison : tensor<f32>
  %0 = builtin.unrealized_conversion_cast %tensor : tensor<f32> to tuple<tensor<f32>>
  %1 = "es.custom"(%0) {prototype = "REG_OP(A).INPUT(x, {}).OUTPUT(y, {}).OP_END_FACTORY_REG(A)", settings = {}, kernel = "A"} : (tuple<tensor<f32>>) -> tensor<f32>
  return
}

// CHECK-LABEL: @waiting_size(
// CHECK: "es.measure"
func.func @waiting_size() {
  %tensor = ub.poison : tensor<i64>
  "es.measure"(%tensor) {size = "k"} : (tensor<i64>) -> ()
  return
}
