// RUN: milliner-opt %s --es-halve-weights | FileCheck %s

!row = tensor<1x64xf32>
!square = tensor<64x64xf32>

// A half is a bfloat16, and a tenth is not.
// CHECK-LABEL: @step
// CHECK: %[[NARROW:.*]] = "es.constant"() {{.*}} -> tensor<64x64xbf16>
// CHECK: "es.widen"(%[[NARROW]])
// CHECK: "es.constant"() {{.*}} -> tensor<64x64xf32>
// CHECK-NOT: es.widen
func.func @step(%x: !row) -> !row attributes {milliner.steps} {
  %half = "es.constant"() {value = dense<0.5> : !square} : () -> !square
  %tenth = "es.constant"() {value = dense<0.1> : !square} : () -> !square
  %0 = "es.matmul"(%x, %half) : (!row, !square) -> !row
  %1 = "es.matmul"(%0, %tenth) : (!row, !square) -> !row
  return %1 : !row
}

// Other graphs use each weight for many rows, and would only pay to widen it.
// CHECK-LABEL: @plain
// CHECK-NOT: es.widen
func.func @plain(%x: !row) -> !row {
  %half = "es.constant"() {value = dense<0.5> : !square} : () -> !square
  %0 = "es.matmul"(%x, %half) : (!row, !square) -> !row
  return %0 : !row
}
