// RUN: milliner-opt %s --es-recognise-norms | FileCheck %s

// CHECK-LABEL: @with_scale_and_bias(
// CHECK-NEXT: %0 = "es.layer_norm"(%arg0, %arg1, %arg2) {axis = -1 : i64
// CHECK-NEXT: return %0
func.func @with_scale_and_bias(%arg0: tensor<2x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %7 = "es.sqrt"(%6) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %8 = "es.div"(%1, %7) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  %9 = "es.mul"(%8, %arg1) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %10 = "es.add"(%arg2, %9) : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %10 : tensor<2x3xf32>
}

// CHECK-LABEL: @reciprocal_over_two_axes(
// CHECK-NEXT: %0 = "es.layer_norm"(%arg0) {axis = -2 : i64, epsilon = 2.500000e-01
// CHECK-NEXT: return %0
func.func @reciprocal_over_two_axes(%arg0: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [1, 2], keepdims = true} : (tensor<2x3x4xf32>) -> tensor<2x1x1xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<2x3x4xf32>, tensor<2x1x1xf32>) -> tensor<2x3x4xf32>
  %2 = "es.mul"(%1, %1) : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  %3 = "es.reduce_mean"(%2) {axes = [-1, -2], keepdims = true} : (tensor<2x3x4xf32>) -> tensor<2x1x1xf32>
  %4 = "es.constant"() {value = dense<2.500000e-01> : tensor<f32>} : () -> tensor<f32>
  %5 = "es.add"(%4, %3) : (tensor<f32>, tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %6 = "es.sqrt"(%5) : (tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %7 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %8 = "es.div"(%7, %6) : (tensor<f32>, tensor<2x1x1xf32>) -> tensor<2x1x1xf32>
  %9 = "es.mul"(%8, %1) : (tensor<2x1x1xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %9 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @first_axis(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @first_axis(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [0], keepdims = true} : (tensor<3x3xf32>) -> tensor<1x3xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<3x3xf32>, tensor<1x3xf32>) -> tensor<3x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<3x3xf32>, tensor<f32>) -> tensor<3x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [0], keepdims = true} : (tensor<3x3xf32>) -> tensor<1x3xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  %7 = "es.sqrt"(%6) : (tensor<1x3xf32>) -> tensor<1x3xf32>
  %8 = "es.div"(%1, %7) : (tensor<3x3xf32>, tensor<1x3xf32>) -> tensor<3x3xf32>
  return %8 : tensor<3x3xf32>
}

// CHECK-LABEL: @no_axes(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @no_axes(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [], keepdims = true} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<3x3xf32>, tensor<f32>) -> tensor<3x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [], keepdims = true} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<3x3xf32>, tensor<f32>) -> tensor<3x3xf32>
  %7 = "es.sqrt"(%6) : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %8 = "es.div"(%1, %7) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  return %8 : tensor<3x3xf32>
}

// CHECK-LABEL: @variance_over_another_axis(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @variance_over_another_axis(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [1], keepdims = true} : (tensor<3x3xf32>) -> tensor<3x1xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<3x3xf32>, tensor<3x1xf32>) -> tensor<3x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<3x3xf32>, tensor<f32>) -> tensor<3x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [0], keepdims = true} : (tensor<3x3xf32>) -> tensor<1x3xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf32>
  %7 = "es.sqrt"(%6) : (tensor<1x3xf32>) -> tensor<1x3xf32>
  %8 = "es.div"(%1, %7) : (tensor<3x3xf32>, tensor<1x3xf32>) -> tensor<3x3xf32>
  return %8 : tensor<3x3xf32>
}

// The mean of each row is broadcast along a column.
// CHECK-LABEL: @dropped_axis(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @dropped_axis(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [-1], keepdims = false} : (tensor<3x3xf32>) -> tensor<3xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<3x3xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<3x3xf32>, tensor<f32>) -> tensor<3x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [-1], keepdims = false} : (tensor<3x3xf32>) -> tensor<3xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %7 = "es.sqrt"(%6) : (tensor<3xf32>) -> tensor<3xf32>
  %8 = "es.div"(%1, %7) : (tensor<3x3xf32>, tensor<3xf32>) -> tensor<3x3xf32>
  return %8 : tensor<3x3xf32>
}

// CHECK-LABEL: @mean_minus_x(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @mean_minus_x(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.reduce_mean"(%arg0) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %1 = "es.sub"(%0, %arg0) : (tensor<2x1xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %7 = "es.sqrt"(%6) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %8 = "es.div"(%1, %7) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  return %8 : tensor<2x3xf32>
}

// CHECK-LABEL: @centred_value_is_used(
// CHECK-NOT: es.layer_norm
// CHECK: return
func.func @centred_value_is_used(%arg0: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %0 = "es.reduce_mean"(%arg0) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %1 = "es.sub"(%arg0, %0) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%1, %2) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %4 = "es.reduce_mean"(%3) {axes = [-1], keepdims = true} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %5 = "es.constant"() {value = dense<9.99999974E-6> : tensor<f32>} : () -> tensor<f32>
  %6 = "es.add"(%4, %5) : (tensor<2x1xf32>, tensor<f32>) -> tensor<2x1xf32>
  %7 = "es.sqrt"(%6) : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %8 = "es.div"(%1, %7) : (tensor<2x3xf32>, tensor<2x1xf32>) -> tensor<2x3xf32>
  return %8, %1 : tensor<2x3xf32>, tensor<2x3xf32>
}

// CHECK-LABEL: @bias_before_scale(
// CHECK-NEXT: %0 = "es.layer_norm"(%arg0, %arg2) {{.*}}array<i32: 1, 0, 1>
// CHECK-NEXT: "es.mul"(%0, %arg1)
func.func @bias_before_scale(%arg0: tensor<2x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "es.layer_norm"(%arg0) {axis = -1, epsilon = 1.000000e-05, operandSegmentSizes = array<i32: 1, 0, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "es.add"(%0, %arg2) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %2 = "es.mul"(%1, %arg1) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// CHECK-LABEL: @scale_for_each_row(
// CHECK-NEXT: %0 = "es.layer_norm"(%arg0) 
// CHECK-NEXT: "es.mul"(%0, %arg1)
func.func @scale_for_each_row(%arg0: tensor<3x3xf32>, %arg1: tensor<3x1xf32>) -> tensor<3x3xf32> {
  %0 = "es.layer_norm"(%arg0) {axis = -1, epsilon = 1.000000e-05, operandSegmentSizes = array<i32: 1, 0, 0>} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "es.mul"(%0, %arg1) : (tensor<3x3xf32>, tensor<3x1xf32>) -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}
