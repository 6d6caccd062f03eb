// RUN: milliner-opt %s --nest-pad-tiles --canonicalize | FileCheck %s

// All three rows are summed, the last ones from the last real row. Only the real ones are stored.
// CHECK-LABEL: @rows(
// CHECK: %[[TILE:.*]] = "nest.temp"
// CHECK: scf.for %[[ROW:.*]] = %c0 to %c3
// CHECK-NEXT: %[[LAST:.*]] = affine.min {{.*}}%[[ROW]]
// CHECK-NEXT: memref.load %arg0[%[[LAST]]]
// CHECK: memref.store %{{.*}}, %[[TILE]][%[[ROW]]]
// CHECK: scf.for %{{.*}} = %c0 to %arg2
func.func @rows(%A: memref<?xf32>, %B: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %some = arith.cmpi sge, %n, %c1 : index
  %few = arith.cmpi sle, %n, %c3 : index
  %fits = arith.andi %some, %few : i1
  scf.if %fits {
    %tile = "nest.temp"() {zeroed = true} : () -> memref<3xf32>
    scf.for %i = %c0 to %n step %c1 {
      %term = memref.load %A[%i] : memref<?xf32>
      %old = memref.load %tile[%i] : memref<3xf32>
      %new = arith.addf %old, %term : f32
      memref.store %new, %tile[%i] : memref<3xf32>
    } {nest.unroll}
    scf.for %i = %c0 to %n step %c1 {
      %sum = memref.load %tile[%i] : memref<3xf32>
      memref.store %sum, %B[%i] : memref<?xf32>
    } {nest.unroll}
  }
  return
}

// The last row is read whatever the length, so it must keep its zero.
// CHECK-LABEL: @read_past_the_end(
// CHECK-NOT: affine.min
func.func @read_past_the_end(%A: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %some = arith.cmpi sge, %n, %c1 : index
  %few = arith.cmpi sle, %n, %c2 : index
  %fits = arith.andi %some, %few : i1
  scf.if %fits {
    %tile = "nest.temp"() {zeroed = true} : () -> memref<2xf32>
    scf.for %i = %c0 to %n step %c1 {
      %term = memref.load %A[%i] : memref<?xf32>
      memref.store %term, %tile[%i] : memref<2xf32>
    } {nest.unroll}
    %last = memref.load %tile[%c1] : memref<2xf32>
    memref.store %last, %A[%c0] : memref<?xf32>
  }
  return
}
