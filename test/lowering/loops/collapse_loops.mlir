// RUN: milliner-opt %s --nest-collapse-loops --canonicalize | FileCheck %s

// CHECK-LABEL: @joined(
// CHECK: scf.for %[[BOTH:.*]] = %c0 to %c64
// CHECK-NEXT: %[[I:.*]] = affine.apply {{.*}}(%[[BOTH]])
// CHECK-NEXT: %[[J:.*]] = affine.apply {{.*}}(%[[BOTH]])
// CHECK-NEXT: memref.store %arg1, %arg0[%[[I]], %[[J]]]
// CHECK-NEXT: } {nest.parallel = {}}
func.func @joined(%A: memref<8x8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    scf.for %j = %c0 to %c8 step %c1 {
      memref.store %v, %A[%i, %j] : memref<8x8xf32>
    } {nest.collapse}
  } {nest.parallel = {}}
  return
}

// CHECK-LABEL: @triangle(
// CHECK: scf.for %{{.*}} = %c0 to %c56
// CHECK: scf.if
func.func @triangle(%A: memref<8x8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    scf.for %j = %c0 to %i step %c1 {
      memref.store %v, %A[%i, %j] : memref<8x8xf32>
    } {nest.collapse}
  } {nest.parallel = {}}
  return
}

// CHECK-LABEL: @work_in_between(
// CHECK: scf.for %{{.*}} = %c0 to %c8
// CHECK: scf.for %{{.*}} = %c0 to %c8
// CHECK-NOT: nest.collapse
func.func @work_in_between(%A: memref<8x8xf32>, %B: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %v = memref.load %B[%i] : memref<8xf32>
    scf.for %j = %c0 to %c8 step %c1 {
      memref.store %v, %A[%i, %j] : memref<8x8xf32>
    } {nest.collapse}
  } {nest.parallel = {}}
  return
}
