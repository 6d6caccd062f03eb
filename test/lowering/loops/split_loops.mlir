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

// A long vector loop keeps its mark. In a row of the border, it runs only the other arm.
// CHECK-LABEL: @border(
// CHECK: scf.if
// CHECK-NEXT: memref.store %arg2, %arg0[%c0]
// CHECK-NEXT: scf.for %{{.*}} = %c1 to %c99
// CHECK-NEXT: memref.store %arg1
// CHECK-NEXT: } {nest.vectorize}
// CHECK-NEXT: memref.store %arg2, %arg0[%c99]
// CHECK-NEXT: } else {
// CHECK-NEXT: scf.for %{{.*}} = %c0 to %c100
// CHECK-NEXT: memref.store %arg2
func.func @border(%A: memref<100xf32>, %inner: f32, %outer: f32, %row: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = arith.constant 99 : index
  %n = arith.constant 100 : index
  scf.for %i = %c0 to %n step %c1 {
    %below = arith.cmpi sgt, %row, %c0 : index
    %after = arith.cmpi sgt, %i, %c0 : index
    %before = arith.cmpi slt, %i, %last : index
    %between = arith.andi %after, %before : i1
    %inside = arith.andi %below, %between : i1
    scf.if %inside {
      memref.store %inner, %A[%i] : memref<100xf32>
    } else {
      memref.store %outer, %A[%i] : memref<100xf32>
    }
  } {nest.vectorize}
  return
}
