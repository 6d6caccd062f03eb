// RUN: milliner-opt %s --es-separate-padding | FileCheck %s

// CHECK-LABEL: @padded(
// CHECK-NEXT: %[[X:.*]] = "es.pad"(%arg0) {after = [0, 0, 2], before = [0, 0, 1]
// CHECK-NEXT: "es.conv"(%[[X]], %arg1) {{.*}} pads = [0, 0]
func.func @padded(%x: tensor<1x2x5xf32>, %w: tensor<4x2x3xf32>) -> tensor<1x4x6xf32> {
  %0 = "es.conv"(%x, %w) {strides = [1], dilations = [1], pads = [1, 2]} : (tensor<1x2x5xf32>, tensor<4x2x3xf32>) -> tensor<1x4x6xf32>
  return %0 : tensor<1x4x6xf32>
}

// CHECK-LABEL: @valid(
// CHECK-NEXT: "es.conv"
func.func @valid(%x: tensor<1x2x5xf32>, %w: tensor<4x2x3xf32>) -> tensor<1x4x3xf32> {
  %0 = "es.conv"(%x, %w) {strides = [1], dilations = [1], pads = [0, 0]} : (tensor<1x2x5xf32>, tensor<4x2x3xf32>) -> tensor<1x4x3xf32>
  return %0 : tensor<1x4x3xf32>
}
