// RUN: milliner-opt %s --nest-unroll --canonicalize | FileCheck %s

// CHECK: #llvm.loop_unroll<full = true>
// CHECK-LABEL: @fixed(
// CHECK: scf.for %[[STEP:.*]] = %c0 to %c2 step %c1
// CHECK-NEXT: %[[AT:.*]] = affine.apply #{{.*}}%[[STEP]]
// CHECK-NEXT: memref.store %arg1, %arg0[%[[AT]]]
// CHECK-NEXT: } {loop_annotation
func.func @fixed(%A: memref<8xf32>, %v: f32) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c1 to %c3 step %c1 {
    memref.store %v, %A[%i] : memref<8xf32>
  } {nest.unroll}
  return
}

// CHECK-LABEL: @stay_loops(
// CHECK-NOT: {{nest.unroll|loop_annotation}}
// CHECK: scf.for
// CHECK-NOT: {{nest.unroll|loop_annotation}}
// CHECK: scf.for
// CHECK-NOT: {{nest.unroll|loop_annotation}}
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
  scf.for %i = %c0 to %c8 step %c1 {
    memref.store %v, %A[%i] : memref<8xf32>
  }
  return
}
