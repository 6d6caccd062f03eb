// RUN: milliner-opt %s --es-recognise-silu | FileCheck %s

!t = tensor<3xf32>

// CHECK-LABEL: @spelled_out(
// CHECK-NEXT: %0 = "es.silu"(%arg0)
// CHECK-NEXT: return %0
func.func @spelled_out(%x: !t) -> !t {
  %one = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "es.neg"(%x) : (!t) -> !t
  %1 = "es.exp"(%0) : (!t) -> !t
  %2 = "es.add"(%1, %one) : (!t, tensor<f32>) -> !t
  %3 = "es.div"(%one, %2) : (tensor<f32>, !t) -> !t
  %4 = "es.mul"(%3, %x) : (!t, !t) -> !t
  return %4 : !t
}

// CHECK-LABEL: @gate_of_another_value(
// CHECK-NEXT: "es.sigmoid"
// CHECK-NEXT: "es.mul"
func.func @gate_of_another_value(%x: !t, %z: !t) -> !t {
  %0 = "es.sigmoid"(%z) : (!t) -> !t
  %1 = "es.mul"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}
