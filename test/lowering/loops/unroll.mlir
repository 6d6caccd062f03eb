// RUN: milliner-opt %s --nest-unroll --canonicalize | FileCheck %s

// CHECK-LABEL: @fixed(
// CHECK-NOT: scf.for
// CHECK: memref.store %arg1, %arg0[%c1]
// CHECK-NEXT: memref.store %arg1, %arg0[%c2]
// CHECK-NEXT: return
func.func @fixed(%A: memref<8xf32>, %v: f32) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c1 to %c3 step %c1 {
    memref.store %v, %A[%i] : memref<8xf32>
  } {nest.unroll}
  return
}

// CHECK-LABEL: @stay_loops(
// CHECK-COUNT-2: scf.for
// CHECK-NOT: nest.unroll
func.func @stay_loops(%A: memref<8xf32>, %v: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %v, %A[%i] : memref<8xf32>
  } {nest.unroll}
  scf.for %i = %c0 to %c8 step %c1 {
    memref.store %v, %A[%i] : memref<8xf32>
  } {nest.unroll_below = 8}
  return
}
