// RUN: milliner-opt %s --nest-vectorize --cse --split-input-file | FileCheck %s

module attributes {milliner.machine = {features = ["avx"], vector_bytes = 32}} {

// CHECK-LABEL: @thirteen(
// CHECK-NOT: scf.for
// CHECK: vector.load %arg0[%c0] : memref<13xf32>, vector<8xf32>
// CHECK: vector.load %arg0[%c8] : memref<13xf32>, vector<5xf32>
// CHECK: arith.mulf {{.*}} : vector<8xf32>
// CHECK: arith.mulf {{.*}} : vector<5xf32>
func.func @thirteen(%A: memref<13xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 13 : index
  scf.for %i = %c0 to %n step %c1 {
    %v = memref.load %A[%i] : memref<13xf32>
    %square = arith.mulf %v, %v : f32
    memref.store %square, %A[%i] : memref<13xf32>
  } {nest.vectorize}
  return
}

// Every other element is picked from two loads, the second of which ends at the last one used.
// CHECK-LABEL: @every_other(
// CHECK: %[[FIRST:.*]] = vector.load %arg0[%c0] : memref<15xf32>, vector<8xf32>
// CHECK: %[[SECOND:.*]] = vector.load %arg0[%c7] : memref<15xf32>, vector<8xf32>
// CHECK: vector.shuffle %[[FIRST]], %[[SECOND]] [0, 2, 4, 6, 9, 11, 13, 15]
func.func @every_other(%A: memref<15xf32>, %B: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 8 : index
  scf.for %i = %c0 to %n step %c1 {
    %twice = affine.apply affine_map<(i) -> (2 * i)>(%i)
    %v = memref.load %A[%twice] : memref<15xf32>
    memref.store %v, %B[%i] : memref<8xf32>
  } {nest.vectorize}
  return
}

// Each unrolled row keeps partial sums of its own, and adds up their lanes only at the end.
// CHECK-LABEL: @two_sums(
// CHECK-COUNT-8: "nest.temp"
// CHECK: scf.for
// CHECK-NOT: vector.reduction
// CHECK: }
// CHECK-COUNT-2: vector.reduction <add>
func.func @two_sums(%A: memref<2x128xf32>, %sums: memref<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %n = arith.constant 128 : index
  scf.for %j = %c0 to %n step %c1 {
    scf.for %i = %c0 to %c2 step %c1 {
      %old = memref.load %sums[%i] : memref<2xf32>
      %v = memref.load %A[%i, %j] : memref<2x128xf32>
      %new = arith.addf %old, %v : f32
      memref.store %new, %sums[%i] : memref<2xf32>
    } {nest.unroll}
  } {nest.vectorize}
  return
}

// Four vectors interleaved, then one at a time, then a masked one.
// CHECK-LABEL: @sum(
// CHECK-COUNT-4: "nest.temp"
// CHECK: scf.for
// CHECK-COUNT-4: vector.load %arg0
// CHECK: vector.reduction <add>
// CHECK: scf.for
// CHECK: vector.maskedload %arg0
func.func @sum(%A: memref<?xf32>, %n: index, %total: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %old = memref.load %total[] : memref<f32>
    %v = memref.load %A[%i] : memref<?xf32>
    %new = arith.addf %old, %v : f32
    memref.store %new, %total[] : memref<f32>
  } {nest.vectorize}
  return
}

// CHECK-LABEL: @column_where_positive(
// CHECK-COUNT-8: memref.load %arg0
// CHECK: vector.from_elements
// CHECK: %[[MASK:.*]] = arith.cmpf ogt
// CHECK: vector.maskedstore %arg1[%c0], %[[MASK]]
func.func @column_where_positive(%A: memref<8x8xf32>, %B: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0.0 : f32
  scf.for %i = %c0 to %c8 step %c1 {
    %v = memref.load %A[%i, %c1] : memref<8x8xf32>
    %positive = arith.cmpf ogt, %v, %zero : f32
    scf.if %positive {
      memref.store %v, %B[%i] : memref<8xf32>
    }
  } {nest.vectorize}
  return
}

// A partial tile of a temporary is merged, not masked, so that it can stay in a register.
// CHECK-LABEL: @partial_tile(
// CHECK-NOT: scf.for
// CHECK: vector.maskedload %arg0
// CHECK: arith.select
// CHECK-NEXT: vector.store
func.func @partial_tile(%A: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %tile = "nest.temp"() : () -> memref<8xf32>
  %end = affine.min affine_map<(n) -> (n, 8)>(%n)
  scf.for %i = %c0 to %end step %c1 {
    %v = memref.load %A[%i] : memref<?xf32>
    memref.store %v, %tile[%i] : memref<8xf32>
  } {nest.vectorize}
  return
}

// A lane that is off might divide by zero.
// CHECK-LABEL: @guarded_division(
// CHECK-NOT: vector
// CHECK: return
func.func @guarded_division(%A: memref<8xi32>, %n: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zero = arith.constant 0 : i32
  scf.for %i = %c0 to %c8 step %c1 {
    %v = memref.load %A[%i] : memref<8xi32>
    %safe = arith.cmpi ne, %v, %zero : i32
    scf.if %safe {
      %quotient = arith.divsi %n, %v : i32
      memref.store %quotient, %A[%i] : memref<8xi32>
    }
  } {nest.vectorize}
  return
}

}

// -----

// The width is the machine's, and without masks the tail is a scalar loop.
// CHECK-LABEL: @baseline(
// CHECK: vector.store {{.*}} vector<2xf64>
// CHECK: scf.for
// CHECK-NEXT: memref.store
func.func @baseline(%A: memref<?xf64>, %n: index, %v: f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    memref.store %v, %A[%i] : memref<?xf64>
  } {nest.vectorize}
  return
}
