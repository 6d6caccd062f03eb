// RUN: milliner-opt %s --es-use-winograd --es-pack-weights | FileCheck %s

!w = tensor<64x64x3x3xf32>

// Fourteen rows take four tiles of four, so the image is padded to eighteen. The filters are
// packed as eight panels of 6x6 positions.
// CHECK-LABEL: @wide(
// CHECK-DAG: "es.pad"(%arg0) {after = [0, 0, 3, 3], before = [0, 0, 1, 1]
// CHECK-DAG: "es.constant"{{.*}} tensor<8x2304x8xf32>
// CHECK: "es.winograd_conv"{{.*}} {size = [14, 14]}
func.func @wide(%x: tensor<1x64x14x14xf32>) -> tensor<1x64x14x14xf32> {
  %w = "es.constant"() {value = dense<0.5> : !w} : () -> !w
  %0 = "es.conv"(%x, %w) {strides = [1, 1], dilations = [1, 1], pads = [1, 1, 1, 1]} : (tensor<1x64x14x14xf32>, !w) -> tensor<1x64x14x14xf32>
  return %0 : tensor<1x64x14x14xf32>
}

// Its filters are packed by panel, block of channels, window, channel and filter.
// CHECK-LABEL: @strided(
// CHECK: "es.constant"{{.*}} tensor<1x8x576x8xf32>
// CHECK: "es.conv"
func.func @strided(%x: tensor<1x64x14x14xf32>) -> tensor<1x64x7x7xf32> {
  %w = "es.constant"() {value = dense<0.5> : !w} : () -> !w
  %0 = "es.conv"(%x, %w) {strides = [2, 2], dilations = [1, 1], pads = [1, 1, 1, 1]} : (tensor<1x64x14x14xf32>, !w) -> tensor<1x64x7x7xf32>
  return %0 : tensor<1x64x7x7xf32>
}

// The transforms would cost more than they save.
// CHECK-LABEL: @one_channel(
// CHECK: "es.conv"
func.func @one_channel(%x: tensor<1x1x14x14xf32>) -> tensor<1x8x12x12xf32> {
  %w = "es.constant"() {value = dense<0.5> : tensor<8x1x3x3xf32>} : () -> tensor<8x1x3x3xf32>
  %0 = "es.conv"(%x, %w) {strides = [1, 1], dilations = [1, 1], pads = [0, 0, 0, 0]} : (tensor<1x1x14x14xf32>, tensor<8x1x3x3xf32>) -> tensor<1x8x12x12xf32>
  return %0 : tensor<1x8x12x12xf32>
}
