// RUN: milliner-opt %s --es-choose-codes --es-move-codes --es-multiply-codes --es-move-codes \
// RUN:   --es-pack-weights --es-share-tables --split-input-file | FileCheck %s

// VNNI takes unsigned bytes, so the signed codes move up by 128. Four terms lie together.
// CHECK-LABEL: @vnni(
// CHECK: %[[CODES:.*]] = "es.quantize"{{.*}} {limits = [0, 255]} {{.*}} -> tensor<3x4xui8>
// CHECK: %[[A:.*]] = "es.widen"(%[[CODES]])
// CHECK: dense<{{.*}}[1, 3, 5, 127], [2, 4, 6, 127]{{.*}} : tensor<1x1x2x4xi8>
// CHECK: %[[SUMS:.*]] = "es.matmul"(%[[A]], {{.*}} -> tensor<3x2xi32>
// CHECK: "es.sub"(%[[SUMS]],
// CHECK-NOT: "es.dequantize"
module attributes {milliner.machine = {features = ["avx512vnni"], vector_bytes = 64}} {
func.func @vnni(%x: tensor<3x4xf32>) -> tensor<3x2xf32> {
  %scale = "es.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %zero = "es.constant"() {value = dense<0> : tensor<i8>} : () -> tensor<i8>
  %w = "es.constant"() {value = dense<[[1, 2], [3, 4], [5, 6], [127, 127]]> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %q = "es.quantize"(%x, %scale, %zero) {limits = [-128, 127]} : (tensor<3x4xf32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %a = "es.dequantize"(%q, %scale) : (tensor<3x4xi8>, tensor<f32>) -> tensor<3x4xf32>
  %b = "es.dequantize"(%w, %scale) : (tensor<4x2xi8>, tensor<f32>) -> tensor<4x2xf32>
  %y = "es.matmul"(%a, %b) : (tensor<3x4xf32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
}

// -----

// 6 + 127 times 255 would saturate AVX2's instruction for bytes, so the codes are made as words.
// CHECK-LABEL: @avx2(
// CHECK: "es.quantize"{{.*}} {limits = [-128, 127]} {{.*}} -> tensor<3x4xi16>
// CHECK: tensor<1x2x2x2xi8>
module attributes {milliner.machine = {features = ["avx2"], vector_bytes = 32}} {
func.func @avx2(%x: tensor<3x4xf32>) -> tensor<3x2xf32> {
  %scale = "es.constant"() {value = dense<0.5> : tensor<f32>} : () -> tensor<f32>
  %zero = "es.constant"() {value = dense<0> : tensor<i8>} : () -> tensor<i8>
  %w = "es.constant"() {value = dense<[[1, 2], [3, 4], [5, 6], [127, 127]]> : tensor<4x2xi8>} : () -> tensor<4x2xi8>
  %q = "es.quantize"(%x, %scale, %zero) {limits = [-128, 127]} : (tensor<3x4xf32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %a = "es.dequantize"(%q, %scale) : (tensor<3x4xi8>, tensor<f32>) -> tensor<3x4xf32>
  %b = "es.dequantize"(%w, %scale) : (tensor<4x2xi8>, tensor<f32>) -> tensor<4x2xf32>
  %y = "es.matmul"(%a, %b) : (tensor<3x4xf32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
}
