// RUN: milliner-opt %s --es-recognise-attention | FileCheck %s

// CHECK-LABEL: @scaled_scores_and_mask(
// CHECK-NEXT: %0 = "es.transpose"(%arg1) {perm = [1, 0]}
// CHECK-NEXT: %1 = "es.attention"(%arg0, %0, %arg2, %arg3) {cap = 0.000000e+00 : f64, causal = false, operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>, scale = 5.000000e-01
// CHECK-NEXT: return %1
func.func @scaled_scores_and_mask(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>, %arg3: tensor<3xf32>) -> tensor<2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %2 = "es.div"(%0, %1) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %3 = "es.add"(%arg3, %2) : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "es.softmax"(%3) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = "es.matmul"(%4, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %5 : tensor<2x5xf32>
}

// CHECK-LABEL: @scaled_operands(
// CHECK-NEXT: %0 = "es.transpose"(%arg1)
// CHECK-NEXT: %1 = "es.attention"(%arg0, %0, %arg2) {cap = 0.000000e+00 : f64, causal = false, operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>, scale = 1.250000e-01
// CHECK-NEXT: return %1
func.func @scaled_operands(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>) -> tensor<2x5xf32> {
  %0 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.mul"(%arg0, %0) : (tensor<2x4xf32>, tensor<f32>) -> tensor<2x4xf32>
  %2 = "es.constant"() {value = dense<2.500000e-01> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.mul"(%2, %arg1) : (tensor<f32>, tensor<4x3xf32>) -> tensor<4x3xf32>
  %4 = "es.matmul"(%1, %3) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %5 = "es.softmax"(%4) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %6 = "es.matmul"(%5, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %6 : tensor<2x5xf32>
}

// CHECK-LABEL: @softmax_over_queries(
// CHECK-NOT: es.attention
// CHECK: return
func.func @softmax_over_queries(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>) -> tensor<2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = "es.softmax"(%0) {axis = 0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.matmul"(%1, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %2 : tensor<2x5xf32>
}

// CHECK-LABEL: @weights_on_the_right(
// CHECK-NOT: es.attention
// CHECK: return
func.func @weights_on_the_right(%arg0: tensor<3x3xf32>, %arg1: tensor<3x3xf32>, %arg2: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = "es.softmax"(%0) {axis = -1} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %2 = "es.matmul"(%arg2, %1) : (tensor<3x3xf32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  return %2 : tensor<3x3xf32>
}

// CHECK-LABEL: @scale_after_the_mask(
// CHECK-NOT: es.attention
// CHECK: return
func.func @scale_after_the_mask(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>, %arg3: tensor<3xf32>) -> tensor<2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = "es.add"(%0, %arg3) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.div"(%1, %2) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %4 = "es.softmax"(%3) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = "es.matmul"(%4, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %5 : tensor<2x5xf32>
}

// CHECK-LABEL: @mask_widens_the_scores(
// CHECK-NOT: es.attention
// CHECK: return
func.func @mask_widens_the_scores(%arg0: tensor<1x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>, %arg3: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<1x4xf32>, tensor<4x3xf32>) -> tensor<1x3xf32>
  %1 = "es.add"(%0, %arg3) : (tensor<1x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.softmax"(%1) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "es.matmul"(%2, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %3 : tensor<2x5xf32>
}

// CHECK-LABEL: @keys_shared_by_heads(
// CHECK-NOT: es.attention
// CHECK: return
func.func @keys_shared_by_heads(%arg0: tensor<2x2x4xf32>, %arg1: tensor<1x4x3xf32>, %arg2: tensor<2x3x5xf32>) -> tensor<2x2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x2x4xf32>, tensor<1x4x3xf32>) -> tensor<2x2x3xf32>
  %1 = "es.softmax"(%0) {axis = -1} : (tensor<2x2x3xf32>) -> tensor<2x2x3xf32>
  %2 = "es.matmul"(%1, %arg2) : (tensor<2x2x3xf32>, tensor<2x3x5xf32>) -> tensor<2x2x5xf32>
  return %2 : tensor<2x2x5xf32>
}

// CHECK-LABEL: @where_mask(
// CHECK: %[[MASK:.*]] = "es.where"(%arg3,
// CHECK: "es.attention"(%arg0, %{{.*}}, %arg2, %[[MASK]], %arg3)
func.func @where_mask(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>, %arg3: tensor<3xi1>) -> tensor<2x5xf32> {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = "es.constant"() {value = dense<0xFF800000> : tensor<f32>} : () -> tensor<f32>
  %2 = "es.where"(%arg3, %0, %1) : (tensor<3xi1>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %3 = "es.softmax"(%2) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "es.matmul"(%3, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %4 : tensor<2x5xf32>
}

// CHECK-LABEL: @weights_are_used(
// CHECK-NOT: es.attention
// CHECK: return
func.func @weights_are_used(%arg0: tensor<2x4xf32>, %arg1: tensor<4x3xf32>, %arg2: tensor<3x5xf32>) -> (tensor<2x5xf32>, tensor<2x3xf32>) {
  %0 = "es.matmul"(%arg0, %arg1) : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = "es.softmax"(%0) {axis = -1} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.matmul"(%1, %arg2) : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  return %2, %1 : tensor<2x5xf32>, tensor<2x3xf32>
}
