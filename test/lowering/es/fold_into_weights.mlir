// RUN: milliner-opt %s --es-fold-into-weights | FileCheck %s

!image = tensor<1x1x4xf32>
!result = tensor<1x2x4xf32>
!channels = tensor<2x1xf32>

// CHECK-LABEL: @padding_and_batch_norm(
// CHECK-NEXT: %0 = "es.constant"() {{.*}}2.000000e+00, 4.000000e+00{{.*}}-3.000000e+00, -4.000000e+00
// CHECK-NEXT: %1 = "es.conv"(%arg0, %0) {{.*}}pads = [1, 0]
// CHECK-NEXT: %2 = "es.constant"() {{.*}}8.000000e+00], [2.200000e+01
// CHECK-NEXT: %3 = "es.add"(%1, %2)
// CHECK-NEXT: return %3
func.func @padding_and_batch_norm(%x: !image) -> !result {
  %w = "es.constant"() {value = dense<[[[1.0, 2.0]], [[3.0, 4.0]]]> : tensor<2x1x2xf32>} : () -> tensor<2x1x2xf32>
  %mean = "es.constant"() {value = dense<[[1.0], [2.0]]> : !channels} : () -> !channels
  %scale = "es.constant"() {value = dense<[[2.0], [-1.0]]> : !channels} : () -> !channels
  %bias = "es.constant"() {value = dense<[[10.0], [20.0]]> : !channels} : () -> !channels
  %0 = "es.pad"(%x) {before = [0, 0, 1], after = [0, 0, 0]} : (!image) -> tensor<1x1x5xf32>
  %1 = "es.conv"(%0, %w) {strides = [1], dilations = [1], pads = [0, 0]} : (tensor<1x1x5xf32>, tensor<2x1x2xf32>) -> !result
  %2 = "es.sub"(%1, %mean) : (!result, !channels) -> !result
  %3 = "es.mul"(%2, %scale) : (!result, !channels) -> !result
  %4 = "es.add"(%3, %bias) : (!result, !channels) -> !result
  return %4 : !result
}

!t = tensor<2x2xf32>

// CHECK-LABEL: @scale_of_each_row(
// CHECK: "es.mul"
func.func @scale_of_each_row(%x: !t) -> !t {
  %w = "es.constant"() {value = dense<[[1.0, 2.0], [3.0, 4.0]]> : !t} : () -> !t
  %scale = "es.constant"() {value = dense<[[2.0], [3.0]]> : !channels} : () -> !channels
  %0 = "es.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "es.mul"(%0, %scale) : (!t, !channels) -> !t
  return %1 : !t
}
