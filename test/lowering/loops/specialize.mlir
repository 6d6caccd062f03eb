// RUN: milliner-opt %s --nest-specialize --cse | FileCheck %s

// CHECK-LABEL: @fixed_size(
// CHECK: scf.for
// CHECK: scf.if
// CHECK-NEXT: scf.for %{{.*}} = %c0 to %c8
// CHECK: } else {
// CHECK: scf.for %{{.*}} = %c0 to %c5
func.func @fixed_size(%A: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %tile = %c0 to %c8 step %c1 {
    %end = affine.min affine_map<(tile) -> (tile * -8 + 61, 8)>(%tile)
    scf.for %i = %c0 to %end step %c1 {
      memref.store %v, %A[%i] : memref<8xf32>
    } {nest.vectorize}
  }
  return
}

// CHECK-LABEL: @run_time_size(
// CHECK: scf.if
// CHECK-NEXT: scf.for %{{.*}} = %c0 to %c8
// CHECK: } else {
// CHECK: %[[REST:.*]] = affine.apply
// CHECK: scf.for %{{.*}} = %c0 to %[[REST]]
func.func @run_time_size(%A: memref<8xf32>, %v: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %tile = %c0 to %c8 step %c1 {
    %end = affine.min affine_map<(tile, n) -> (n - tile * 8, 8)>(%tile, %n)
    scf.for %i = %c0 to %end step %c1 {
      memref.store %v, %A[%i] : memref<8xf32>
    } {nest.unroll}
  }
  return
}

// Sixteen columns as two vectors: whole, the second partial, or the first.
// CHECK-LABEL: @two_vectors(
// CHECK-COUNT-2: scf.if
// CHECK-NOT: scf.if
func.func @two_vectors(%A: memref<8xf32>, %v: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %tiles = affine.apply affine_map<(n) -> (n ceildiv 16)>(%n)
  scf.for %tile = %c0 to %tiles step %c1 {
    %vectors = affine.min affine_map<(tile, n) -> (n ceildiv 8 - tile * 2, 2)>(%tile, %n)
    scf.for %vector = %c0 to %vectors step %c1 {
      %end = affine.min affine_map<(tile, vector, n) -> (n - tile * 16 - vector * 8, 8)>(%tile, %vector, %n)
      scf.for %i = %c0 to %end step %c1 {
        memref.store %v, %A[%i] : memref<8xf32>
      } {nest.vectorize}
    } {nest.unroll}
  }
  return
}

// A plain loop is content with a limit, and a guard that always holds goes.
// CHECK-LABEL: @plain(
// CHECK-NOT: scf.if
// CHECK: affine.min
// CHECK-NOT: scf.if
func.func @plain(%A: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %tile = %c0 to %c8 step %c1 {
    %end = affine.min affine_map<(tile) -> (tile * -8 + 61, 8)>(%tile)
    scf.for %i = %c0 to %end step %c1 {
      %inside = arith.cmpi slt, %i, %c8 : index
      scf.if %inside {
        memref.store %v, %A[%i] : memref<8xf32>
      }
    }
  }
  return
}
