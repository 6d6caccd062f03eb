// RUN: milliner-opt %s --es-fold-constants | FileCheck %s

// CHECK-LABEL: @chain(
// CHECK-NEXT: %0 = "es.constant"() {value = dense<[-2, -4, 6]>
// CHECK-NEXT: return %0
func.func @chain() -> tensor<3xi32> {
  %0 = "es.constant"() {value = dense<[1, 2]> : tensor<2xi32>} : () -> tensor<2xi32>
  %1 = "es.neg"(%0) : (tensor<2xi32>) -> tensor<2xi32>
  %2 = "es.constant"() {value = dense<3> : tensor<1xi32>} : () -> tensor<1xi32>
  %3 = builtin.unrealized_conversion_cast %1, %2 : tensor<2xi32>, tensor<1xi32> to tuple<tensor<2xi32>, tensor<1xi32>>
  %4 = "es.concat"(%3) {axis = 0} : (tuple<tensor<2xi32>, tensor<1xi32>>) -> tensor<3xi32>
  %5 = "es.constant"() {value = dense<2> : tensor<i32>} : () -> tensor<i32>
  %6 = "es.mul"(%4, %5) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  return %6 : tensor<3xi32>
}

// Merging the two constants would lose the cancellation.
// CHECK-LABEL: @constants_apart(
// CHECK: "es.add"
// CHECK: "es.sub"
func.func @constants_apart(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<1.000000e+08> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.add"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.constant"() {value = dense<1.000000e+08> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.sub"(%1, %2) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %3 : tensor<3xf32>
}

// CHECK-LABEL: @large_result(
// CHECK: "es.expand"
func.func @large_result() -> tensor<100x100xf32> {
  %0 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.expand"(%0) {shape = [100, 100]} : (tensor<f32>) -> tensor<100x100xf32>
  return %1 : tensor<100x100xf32>
}

// CHECK-LABEL: @index_out_of_range(
// CHECK: "es.gather"
func.func @index_out_of_range() -> tensor<f32> {
  %0 = "es.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "es.constant"() {value = dense<2> : tensor<i64>} : () -> tensor<i64>
  %2 = "es.gather"(%0, %1) {axis = 0} : (tensor<2xf32>, tensor<i64>) -> tensor<f32>
  return %2 : tensor<f32>
}

// CHECK-LABEL: @empty_result(
// CHECK-NEXT: %0 = "es.constant"
// CHECK-NEXT: return %0
func.func @empty_result(%arg0: tensor<0x3xf32>) -> tensor<0x3xf32> {
  %0 = "es.exp"(%arg0) : (tensor<0x3xf32>) -> tensor<0x3xf32>
  return %0 : tensor<0x3xf32>
}

// CHECK-LABEL: @empty_operand(
// CHECK: "es.reduce_sum"
func.func @empty_operand(%arg0: tensor<0x3xf32>) -> tensor<3xf32> {
  %0 = "es.reduce_sum"(%arg0) {axes = [0], keepdims = false} : (tensor<0x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @half_weights(
// CHECK-DAG: %[[W:.*]] = "es.constant"{{.*}} -> tensor<64x64xf16>
// CHECK-DAG: %[[ONE:.*]] = "es.constant"() {value = dense<1.000000e+00> : tensor<f32>}
// CHECK: "es.dequantize"(%[[W]], %[[ONE]])
func.func @half_weights() -> tensor<64x64xf32> {
  %0 = "es.constant"() {value = dense<2.0> : tensor<64x64xf16>} : () -> tensor<64x64xf16>
  %1 = "es.cast"(%0) {to = "float32"} : (tensor<64x64xf16>) -> tensor<64x64xf32>
  return %1 : tensor<64x64xf32>
}

// CHECK-LABEL: @more_bytes(
// CHECK: "es.cast"{{.*}} (tensor<100000xi8>)
// CHECK-NOT: "es.cast"
func.func @more_bytes() -> (tensor<100000xf32>, tensor<100xf32>) {
  %0 = "es.constant"() {value = dense<2> : tensor<100000xi8>} : () -> tensor<100000xi8>
  %1 = "es.cast"(%0) {to = "float32"} : (tensor<100000xi8>) -> tensor<100000xf32>
  %2 = "es.constant"() {value = dense<2> : tensor<100xi8>} : () -> tensor<100xi8>
  %3 = "es.cast"(%2) {to = "float32"} : (tensor<100xi8>) -> tensor<100xf32>
  return %1, %3 : tensor<100000xf32>, tensor<100xf32>
}
