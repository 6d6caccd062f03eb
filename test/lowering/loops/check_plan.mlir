// RUN: milliner-opt %s --nest-check-plan --split-input-file --verify-diagnostics | FileCheck %s

// Threads share a sum by partial results, which are then added in order.
// CHECK-LABEL: @sum(
// CHECK: %[[PARTS:.*]] = "nest.temp"() {{.*}} memref<8xf32>
// CHECK: %[[OWN:.*]] = "nest.temp"() {{.*}} memref<f32>
// CHECK: memref.store %{{.*}}, %[[OWN]][]
// CHECK: } {nest.vectorize}
// CHECK: memref.store %{{.*}}, %[[PARTS]][
// CHECK: } {nest.independent, nest.parallel = {}}
// CHECK: memref.store %{{.*}}, %arg1[]
func.func @sum(%A: memref<8x8xf32>, %total: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    scf.for %j = %c0 to %c8 step %c1 {
      %old = memref.load %total[] : memref<f32>
      %v = memref.load %A[%i, %j] : memref<8x8xf32>
      %new = arith.addf %old, %v : f32
      memref.store %new, %total[] : memref<f32>
    } {nest.vectorize}
  } {nest.parallel = {}}
  return
}

// A running sum is no reduction, since its steps are seen.
// CHECK-LABEL: @running_sum(
// CHECK-NOT: nest.parallel
func.func @running_sum(%A: memref<8xf32>, %total: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  // expected-warning @+1 {{this loop runs on one thread: the read of argument 1}}
  scf.for %i = %c0 to %c8 step %c1 {
    %old = memref.load %total[] : memref<f32>
    %v = memref.load %A[%i] : memref<8xf32>
    %new = arith.addf %old, %v : f32
    memref.store %new, %total[] : memref<f32>
    memref.store %new, %A[%i] : memref<8xf32>
  } {nest.parallel = {}}
  return
}

// CHECK-LABEL: @histogram(
// CHECK: "nest.temp"() {{.*}} memref<4x8xi32>
// CHECK: memref.store {{.*}} {nest.in_turn}
// CHECK-NEXT: } {nest.vectorize}
func.func @histogram(%bins: memref<1000xindex>, %counts: memref<8xi32>, %one: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 1000 : index
  scf.for %i = %c0 to %n step %c1 {
    %at = memref.load %bins[%i] : memref<1000xindex>
    %old = memref.load %counts[%at] : memref<8xi32>
    %new = arith.addi %old, %one : i32
    memref.store %new, %counts[%at] : memref<8xi32>
  } {nest.vectorize}
  return
}

// CHECK-LABEL: @scatter(
// CHECK: }{{$}}
// CHECK: } {nest.independent, nest.parallel = {}}
func.func @scatter(%A: memref<8xf32>, %to: memref<8xindex>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  // expected-warning @+1 {{this loop is not vectorized: the write to argument 0}}
  scf.for %i = %c0 to %c8 step %c1 {
    %at = memref.load %to[%i] : memref<8xindex>
    memref.store %v, %A[%at] : memref<8xf32>
  } {nest.vectorize}
  scf.for %i = %c0 to %c8 step %c1 {
    %at = memref.load %to[%i] : memref<8xindex>
    memref.store %v, %A[%at] : memref<8xf32>
  } {nest.independent, nest.parallel = {}}
  return
}

// Threads take strips of whole vectors.
// CHECK-LABEL: @threads_and_lanes(
// CHECK: } {nest.independent, nest.vectorize}
// CHECK-NEXT: } {nest.independent, nest.parallel = {}}
func.func @threads_and_lanes(%A: memref<?xf32>, %n: index, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %v, %A[%i] : memref<?xf32>
  } {nest.parallel = {}, nest.vectorize}
  return
}

// -----

func.func @explodes(%A: memref<100000xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 100000 : index
  // expected-error @+1 {{the limit is 50,000}}
  scf.for %i = %c0 to %n step %c1 {
    memref.store %v, %A[%i] : memref<100000xf32>
  } {nest.unroll}
  return
}

// -----

// Tiles of four that start four apart are independent, and tiles of five are not.
// CHECK-LABEL: @tiles(
// CHECK: } {nest.independent, nest.parallel = {}}
// CHECK-NOT: nest.parallel
func.func @tiles(%A: memref<64xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c5 step %c1 {
    scf.for %j = %c0 to %c4 step %c1 {
      %at = affine.apply affine_map<(i, j) -> (4 * i + j)>(%i, %j)
      memref.store %v, %A[%at] : memref<64xf32>
    }
  } {nest.parallel = {}}
  // expected-warning @+1 {{this loop runs on one thread}}
  scf.for %i = %c0 to %c5 step %c1 {
    scf.for %j = %c0 to %c5 step %c1 {
      %at = affine.apply affine_map<(i, j) -> (4 * i + j)>(%i, %j)
      memref.store %v, %A[%at] : memref<64xf32>
    }
  } {nest.parallel = {}}
  return
}
