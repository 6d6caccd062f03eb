// RUN: milliner-opt %s --nest-block-sums --canonicalize | FileCheck %s

// Each of four running sums moves into its total after 128 terms, and the totals come back at the end.
// CHECK-LABEL: @columns(
// CHECK: %[[TOTALS:.*]] = "nest.temp"() {{.*}} memref<4xf32>
// CHECK: scf.for %{{.*}} = %c0 to %c8
// CHECK: affine.min
// CHECK: memref.load %arg0
// CHECK: scf.for %[[J:.*]] = %c0 to %c4
// CHECK: memref.store %{{.*}}, %[[TOTALS]][%[[J]]]
// CHECK-NEXT: memref.store %cst, %arg1[%[[J]]]
// CHECK: scf.for %[[K:.*]] = %c0 to %c4
// CHECK: memref.store %{{.*}}, %arg1[%[[K]]]
func.func @columns(%A: memref<1000x4xf32>, %S: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %n = arith.constant 1000 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %c4 step %c1 {
      %term = memref.load %A[%i, %j] : memref<1000x4xf32>
      %old = memref.load %S[%j] : memref<4xf32>
      %new = arith.addf %old, %term : f32
      memref.store %new, %S[%j] : memref<4xf32>
    }
  }
  return
}

// There may be any number of blocks.
// CHECK-LABEL: @any_length(
// CHECK: "nest.temp"() {{.*}} memref<1xf64>
func.func @any_length(%A: memref<?xf32>, %S: memref<1xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %term = memref.load %A[%i] : memref<?xf32>
    %old = memref.load %S[%c0] : memref<1xf32>
    %new = arith.addf %old, %term : f32
    memref.store %new, %S[%c0] : memref<1xf32>
  }
  return
}

// CHECK-LABEL: @watched(
// CHECK-NOT: nest.temp
func.func @watched(%A: memref<1000xf32>, %S: memref<1xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 1000 : index
  scf.for %i = %c0 to %n step %c1 {
    %term = memref.load %A[%i] : memref<1000xf32>
    %old = memref.load %S[%c0] : memref<1xf32>
    %new = arith.addf %old, %term : f32
    memref.store %new, %S[%c0] : memref<1xf32>
    %so_far = memref.load %S[%c0] : memref<1xf32>
    memref.store %so_far, %A[%i] : memref<1000xf32>
  }
  return
}
