// RUN: milliner-opt %s --nest-divide-unsigned | FileCheck %s

// CHECK-LABEL: @counter_and_argument(
// CHECK: scf.for %[[I:.*]] = %c0
// CHECK: %[[ROW:.*]] = arith.divui %[[I]], %c7
// CHECK: %[[COLUMN:.*]] = affine.apply {{.*}}(%arg1)
// CHECK: memref.store %arg2, %arg0[%[[ROW]], %[[COLUMN]]]
func.func @counter_and_argument(%A: memref<?x?xf32>, %n: index, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %row = affine.apply affine_map<(i) -> (i floordiv 7)>(%i)
    %column = affine.apply affine_map<(n) -> ((9 - n) floordiv 7)>(%n)
    memref.store %v, %A[%row, %column] : memref<?x?xf32>
  }
  return
}

// An open size's reciprocal can leave the loop. LLVM divides by a constant well enough.
// CHECK-LABEL: @by_an_open_size(
// CHECK: arith.divf
// CHECK: arith.fptosi
// CHECK: arith.divui %{{.*}}, %c3
func.func @by_an_open_size(%n: index, %A: memref<?xf32>, %v: f32) attributes {milliner.typical = [128, 128, 1]} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %n step %c1 {
    %row = arith.divui %i, %n : index
    memref.store %v, %A[%row] : memref<?xf32>
    %third = arith.divui %i, %c3 : index
    memref.store %v, %A[%third] : memref<?xf32>
  }
  return
}
