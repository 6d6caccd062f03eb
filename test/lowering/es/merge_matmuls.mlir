// RUN: milliner-opt %s --es-merge-matmuls | FileCheck %s

// The product without a bias gets -0, which changes no sum.
// CHECK-LABEL: @siblings(
// CHECK-NEXT: %0 = "es.constant"() {{.*}} : () -> tensor<2x3xf32>
// CHECK-NEXT: %1 = "es.matmul"(%arg0, %0)
// CHECK-NEXT: %2 = "es.constant"() {value = dense<[-0.000000e+00, 7.000000e+00, 8.000000e+00]>
// CHECK-NEXT: %3 = "es.add"(%1, %2)
// CHECK-NEXT: %4 = "es.slice"(%3) {sizes = [3, 1], starts = [0, 0]
// CHECK-NEXT: %5 = "es.slice"(%3) {sizes = [3, 2], starts = [0, 1]
// CHECK-NEXT: return %4, %5
func.func @siblings(%arg0: tensor<3x2xf32>) -> (tensor<3x1xf32>, tensor<3x2xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<3x2xf32>, tensor<2x1xf32>) -> tensor<3x1xf32>
  %2 = "es.constant"() {value = dense<[[3.0, 4.0], [5.0, 6.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %3 = "es.matmul"(%arg0, %2) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %4 = "es.constant"() {value = dense<[7.0, 8.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %5 = "es.add"(%4, %3) : (tensor<2xf32>, tensor<3x2xf32>) -> tensor<3x2xf32>
  return %1, %5 : tensor<3x1xf32>, tensor<3x2xf32>
}

// CHECK-LABEL: @column_is_no_bias(
// CHECK: "es.matmul"(
// CHECK-NEXT: "es.slice"
// CHECK-NEXT: %[[PART:.*]] = "es.slice"
// CHECK-NEXT: "es.constant"
// CHECK-NEXT: "es.add"(%[[PART]],
func.func @column_is_no_bias(%arg0: tensor<2x2xf32>) -> (tensor<2x1xf32>, tensor<2x2xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %2 = "es.constant"() {value = dense<[[3.0, 4.0], [5.0, 6.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %3 = "es.matmul"(%arg0, %2) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %4 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %5 = "es.add"(%3, %4) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  return %1, %5 : tensor<2x1xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @other_rows(
// CHECK: "es.matmul"(
// CHECK: "es.matmul"(
func.func @other_rows(%arg0: tensor<3x2xf32>, %arg1: tensor<3x2xf32>) -> (tensor<3x1xf32>, tensor<3x2xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<3x2xf32>, tensor<2x1xf32>) -> tensor<3x1xf32>
  %2 = "es.constant"() {value = dense<[[3.0, 4.0], [5.0, 6.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %3 = "es.matmul"(%arg1, %2) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  return %1, %3 : tensor<3x1xf32>, tensor<3x2xf32>
}

// CHECK-LABEL: @weights_on_the_left(
// CHECK: "es.matmul"(
// CHECK: "es.matmul"(
func.func @weights_on_the_left(%arg0: tensor<2x2xf32>) -> (tensor<2x1xf32>, tensor<2x2xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x1xf32>
  %2 = "es.constant"() {value = dense<[[3.0, 4.0], [5.0, 6.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %3 = "es.matmul"(%2, %arg0) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1, %3 : tensor<2x1xf32>, tensor<2x2xf32>
}

// CHECK-LABEL: @weights_are_an_input(
// CHECK: "es.matmul"(
// CHECK: "es.matmul"(
func.func @weights_are_an_input(%arg0: tensor<3x2xf32>, %arg1: tensor<2x2xf32>) -> (tensor<3x1xf32>, tensor<3x2xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<3x2xf32>, tensor<2x1xf32>) -> tensor<3x1xf32>
  %2 = "es.matmul"(%arg0, %arg1) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  return %1, %2 : tensor<3x1xf32>, tensor<3x2xf32>
}

// CHECK-LABEL: @vector(
// CHECK: "es.matmul"(
// CHECK: "es.matmul"(
func.func @vector(%arg0: tensor<3x2xf32>) -> (tensor<3x1xf32>, tensor<3xf32>) {
  %0 = "es.constant"() {value = dense<[[1.0], [2.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %1 = "es.matmul"(%arg0, %0) : (tensor<3x2xf32>, tensor<2x1xf32>) -> tensor<3x1xf32>
  %2 = "es.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %3 = "es.matmul"(%arg0, %2) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3xf32>
  return %1, %3 : tensor<3x1xf32>, tensor<3xf32>
}
