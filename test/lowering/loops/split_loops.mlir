// RUN: milliner-opt %s --nest-split-loops --canonicalize | FileCheck %s

// CHECK-LABEL: @on_the_counter(
// CHECK: scf.for %{{.*}} = %c0 to %c5
// CHECK-NEXT: memref.store %arg1
// CHECK: scf.for %{{.*}} = %c5 to %c8
// CHECK-NEXT: memref.store %arg2
func.func @on_the_counter(%A: memref<8xf32>, %early: f32, %late: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %is_late = arith.cmpi sge, %i, %c5 : index
    scf.if %is_late {
      memref.store %late, %A[%i] : memref<8xf32>
    } else {
      memref.store %early, %A[%i] : memref<8xf32>
    }
  }
  return
}

// Two parallel loops would cost two barriers.
// CHECK-LABEL: @parallel(
// CHECK: scf.if
func.func @parallel(%A: memref<8xf32>, %v: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %inside = arith.cmpi slt, %i, %n : index
    scf.if %inside {
      memref.store %v, %A[%i] : memref<8xf32>
    }
  } {nest.parallel = {}}
  return
}
