// RUN: milliner-opt %s --es-push-slices | FileCheck %s

// Both users of the negation take the same row of it, so the slice passes that too.
// CHECK-LABEL: @last_row(
// CHECK-NEXT: %0 = "es.slice"(%arg0) {sizes = [1, 4], starts = [7, 0]
// CHECK-NEXT: %1 = "es.neg"(%0)
// CHECK-NEXT: %2 = "es.matmul"(%1, %arg1)
// CHECK-NEXT: %3 = "es.add"(%1, %2)
// CHECK-NEXT: return %3
func.func @last_row(%arg0: tensor<8x4xf32>, %arg1: tensor<4x4xf32>) -> tensor<1x4xf32> {
  %0 = "es.neg"(%arg0) : (tensor<8x4xf32>) -> tensor<8x4xf32>
  %1 = "es.matmul"(%0, %arg1) : (tensor<8x4xf32>, tensor<4x4xf32>) -> tensor<8x4xf32>
  %2 = "es.add"(%0, %1) : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x4xf32>
  %3 = "es.slice"(%2) {starts = [7, 0], sizes = [1, 4], steps = [1, 1]} : (tensor<8x4xf32>) -> tensor<1x4xf32>
  return %3 : tensor<1x4xf32>
}

// CHECK-LABEL: @only_the_rows_pass_a_softmax(
// CHECK-NEXT: %0 = "es.slice"(%arg0) {sizes = [2, 4], starts = [1, 0]
// CHECK-NEXT: %1 = "es.softmax"(%0)
// CHECK-NEXT: %2 = "es.slice"(%1) {sizes = [2, 1], starts = [0, 3]
func.func @only_the_rows_pass_a_softmax(%arg0: tensor<8x4xf32>) -> tensor<2x1xf32> {
  %0 = "es.softmax"(%arg0) {axis = 1} : (tensor<8x4xf32>) -> tensor<8x4xf32>
  %1 = "es.slice"(%0) {starts = [1, 3], sizes = [2, 1], steps = [1, 1]} : (tensor<8x4xf32>) -> tensor<2x1xf32>
  return %1 : tensor<2x1xf32>
}
