// RUN: milliner-opt %s --es-cse | FileCheck %s

// CHECK-LABEL: @equal_chains(
// CHECK-NEXT: "es.constant"
// CHECK-NEXT: "es.add"
// CHECK-NEXT: unrealized_conversion_cast
// CHECK-NEXT: %3 = "es.concat"
// CHECK-NEXT: return %3, %3
func.func @equal_chains(%arg0: tensor<3xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %0 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.add"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = builtin.unrealized_conversion_cast %1, %arg0 : tensor<3xf32>, tensor<3xf32> to tuple<tensor<3xf32>, tensor<3xf32>>
  %3 = "es.concat"(%2) {axis = 0} : (tuple<tensor<3xf32>, tensor<3xf32>>) -> tensor<6xf32>
  %4 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "es.add"(%arg0, %4) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %6 = builtin.unrealized_conversion_cast %5, %arg0 : tensor<3xf32>, tensor<3xf32> to tuple<tensor<3xf32>, tensor<3xf32>>
  %7 = "es.concat"(%6) {axis = 0} : (tuple<tensor<3xf32>, tensor<3xf32>>) -> tensor<6xf32>
  return %3, %7 : tensor<6xf32>, tensor<6xf32>
}

// CHECK-LABEL: @other_order(
// CHECK: return %0, %1
func.func @other_order(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "es.sub"(%arg0, %arg1) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %1 = "es.sub"(%arg1, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @other_attribute(
// CHECK: return %0, %1
func.func @other_attribute(%arg0: tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3x3xf32>) {
  %0 = "es.softmax"(%arg0) {axis = 0} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "es.softmax"(%arg0) {axis = 1} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0, %1 : tensor<3x3xf32>, tensor<3x3xf32>
}

// CHECK-LABEL: @two_zeros(
// CHECK: return %0, %1
func.func @two_zeros() -> (tensor<f32>, tensor<f32>) {
  %0 = "es.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.constant"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @equal_bits_of_two_types(
// CHECK: return %0, %1
func.func @equal_bits_of_two_types() -> (tensor<bf16>, tensor<i16>) {
  %0 = "es.constant"() {value = dense<0> : tensor<i16>} : () -> tensor<bf16>
  %1 = "es.constant"() {value = dense<0> : tensor<i16>} : () -> tensor<i16>
  return %0, %1 : tensor<bf16>, tensor<i16>
}

// CHECK-LABEL: @other_block(
// CHECK: "es.neg"
// CHECK: "es.neg"
func.func @other_block(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = scf.execute_region -> tensor<3xf32> {
    %inner = "es.neg"(%x) : (tensor<3xf32>) -> tensor<3xf32>
    scf.yield %inner : tensor<3xf32>
  }
  %1 = "es.neg"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}
