// RUN: milliner-opt %s --nest-split-borders --canonicalize | FileCheck %s

// CHECK-LABEL: @long_loop(
// CHECK: scf.for %{{.*}} = %c0 to %c2
// CHECK: arith.maxsi
// CHECK: }{{$}}
// CHECK: scf.for %{{.*}} = %c2 to %c500
// CHECK-NOT: arith.maxsi
// CHECK: } {nest.vectorize}
func.func @long_loop(%A: memref<500xf32>, %B: memref<500xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c500 = arith.constant 500 : index
  scf.for %i = %c0 to %c500 step %c1 {
    %left = affine.apply affine_map<(i) -> (i - 2)>(%i)
    %at = arith.maxsi %left, %c0 : index
    %v = memref.load %A[%at] : memref<500xf32>
    memref.store %v, %B[%i] : memref<500xf32>
  } {nest.vectorize}
  return
}

// A tile keeps its length, and the loop over the tiles picks a version.
// CHECK-LABEL: @tiles(
// CHECK: scf.if
// CHECK-NOT: arith.minsi
// CHECK: } else {
// CHECK: arith.minsi
func.func @tiles(%A: memref<64xf32>, %B: memref<4x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %c63 = arith.constant 63 : index
  scf.for %t = %c0 to %c4 step %c1 {
    scf.for %i = %c0 to %c16 step %c1 {
      %right = affine.apply affine_map<(t, i) -> (t * 16 + i + 1)>(%t, %i)
      %at = arith.minsi %c63, %right : index
      %v = memref.load %A[%at] : memref<64xf32>
      memref.store %v, %B[%t, %i] : memref<4x16xf32>
    } {nest.vectorize}
  }
  return
}

// CHECK-LABEL: @from_data(
// CHECK: scf.for
// CHECK: arith.maxsi
// CHECK-NOT: scf.for
func.func @from_data(%A: memref<500xf32>, %from: memref<500xindex>, %B: memref<500xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c500 = arith.constant 500 : index
  scf.for %i = %c0 to %c500 step %c1 {
    %wanted = memref.load %from[%i] : memref<500xindex>
    %at = arith.maxsi %wanted, %c0 : index
    %v = memref.load %A[%at] : memref<500xf32>
    memref.store %v, %B[%i] : memref<500xf32>
  } {nest.vectorize}
  return
}
