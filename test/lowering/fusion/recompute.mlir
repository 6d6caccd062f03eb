// RUN: milliner-opt %s --es-fuse | FileCheck %s

!t = tensor<64x64xf32>
!row = tensor<64xf32>

// Each reader adds for itself, and the sum is never stored.
// CHECK-LABEL: @cheap(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.add"
// CHECK-NEXT: "es.softmax"
// CHECK: scf.execute_region
// CHECK-NEXT: "es.add"
// CHECK-NEXT: "es.layer_norm"
func.func @cheap(%x: !t, %bias: !row) -> (!t, !t) {
  %0 = "es.add"(%x, %bias) : (!t, !row) -> !t
  %1 = "es.softmax"(%0) : (!t) -> !t
  %2 = "es.layer_norm"(%0) {operandSegmentSizes = array<i32: 1, 0, 0>} : (!t) -> !t
  return %1, %2 : !t, !t
}

// CHECK-LABEL: @dear(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.tanh"
// CHECK-NEXT: scf.yield
func.func @dear(%x: !t) -> (!t, !t) {
  %0 = "es.tanh"(%x) : (!t) -> !t
  %1 = "es.softmax"(%0) : (!t) -> !t
  %2 = "es.softmax"(%0) {axis = 0} : (!t) -> !t
  return %1, %2 : !t, !t
}

// A broadcast would repeat it for each of 64 rows.
// CHECK-LABEL: @broadcast(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.add"
// CHECK-NEXT: scf.yield
func.func @broadcast(%x: !t, %a: !row, %b: !row) -> !t {
  %0 = "es.add"(%a, %b) : (!row, !row) -> !row
  %1 = "es.mul"(%x, %0) : (!t, !row) -> !t
  return %1 : !t
}

// The difference could take the product unrounded, and the peak would then not give zero.
// CHECK-LABEL: @product(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: scf.yield
func.func @product(%x: !t, %scale: !row) -> !t {
  %0 = "es.mul"(%x, %scale) : (!t, !row) -> !t
  %1 = "es.reduce_max"(%0) {axes = [0]} : (!t) -> !row
  %2 = "es.sub"(%0, %1) : (!t, !row) -> !t
  return %2 : !t
}
