// RUN: milliner-opt %s --es-fuse --es-choose-layouts | FileCheck %s

!image = tensor<1x16x5x5xf32>

// The pool starts the layout and the concatenation keeps it. The output stays as it is.
// CHECK-LABEL: @spreads(
// CHECK-NEXT: scf.execute_region -> tensor<1x2x5x5x8xf32>
// CHECK: scf.execute_region -> tensor<1x4x5x5x8xf32>
// CHECK: "es.concat"
// CHECK: scf.execute_region -> tensor<1x32x5x5xf32>
func.func @spreads(%x: !image) -> tensor<1x32x5x5xf32> {
  %0 = "es.max_pool"(%x) {window = [1, 1], strides = [1, 1], dilations = [1, 1]} : (!image) -> !image
  %both = builtin.unrealized_conversion_cast %0, %x : !image, !image to tuple<!image, !image>
  %1 = "es.concat"(%both) {axis = 1} : (tuple<!image, !image>) -> tensor<1x32x5x5xf32>
  %2 = "es.softmax"(%1) {axis = 1} : (tensor<1x32x5x5xf32>) -> tensor<1x32x5x5xf32>
  return %2 : tensor<1x32x5x5xf32>
}

// CHECK-LABEL: @no_window(
// CHECK-NOT: es.transpose
func.func @no_window(%x: !image) -> !image {
  %0 = "es.softmax"(%x) {axis = 1} : (!image) -> !image
  %1 = "es.softmax"(%0) {axis = 2} : (!image) -> !image
  return %1 : !image
}

// CHECK-LABEL: @rows_of_two_kibibytes(
// CHECK-NEXT: scf.execute_region -> tensor<8x528xf32>
// CHECK: "es.slice"
// CHECK-NEXT: "es.matmul"
func.func @rows_of_two_kibibytes(%x: tensor<8x8xf32>, %up: tensor<8x512xf32>, %down: tensor<512x8xf32>) -> tensor<8x8xf32> {
  %0 = "es.matmul"(%x, %up) : (tensor<8x8xf32>, tensor<8x512xf32>) -> tensor<8x512xf32>
  %1 = "es.matmul"(%0, %down) : (tensor<8x512xf32>, tensor<512x8xf32>) -> tensor<8x8xf32>
  return %1 : tensor<8x8xf32>
}
