// RUN: milliner-opt %s --nest-transpose-loads --cse | FileCheck %s

module attributes {milliner.machine = {features = ["avx"], vector_bytes = 32}} {

// Two strips of four rows, each from eight runs in two rounds of interleaving; then the two rows left.
// CHECK-LABEL: @transpose(
// CHECK: scf.for %{{.*}} = %c0 to %c2
// CHECK: %[[TILE:.*]] = "nest.temp"() {zeroed = false} : () -> memref<4x8xf32>
// CHECK-COUNT-8: vector.load %arg0{{.*}} vector<4xf32>
// CHECK: vector.shuffle {{.*}} [0, 8, 1, 9, 4, 12, 5, 13]
// CHECK: vector.shuffle {{.*}} [2, 10, 3, 11, 6, 14, 7, 15]
// CHECK-COUNT-4: vector.store %{{.*}}, %[[TILE]]
// CHECK: scf.for %[[ROW:.*]] = %c0 to %c4
// CHECK: scf.for %[[LANE:.*]] = %c0 to %c8
// CHECK-NEXT: memref.load %[[TILE]][%[[ROW]], %[[LANE]]]
// CHECK: } {nest.vectorize}
// CHECK: } {nest.unroll}
// CHECK: scf.for %{{.*}} = %c0 to %c2
// CHECK: memref.load %arg0
func.func @transpose(%A: memref<8x10xf32>, %B: memref<10x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c10 = arith.constant 10 : index
  scf.for %j = %c0 to %c10 step %c1 {
    scf.for %i = %c0 to %c8 step %c1 {
      %v = memref.load %A[%i, %j] : memref<8x10xf32>
      memref.store %v, %B[%j, %i] : memref<10x8xf32>
    } {nest.vectorize}
  }
  return
}

// A strip would be read before the rows above it were written.
// CHECK-LABEL: @in_place(
// CHECK-NOT: vector.
func.func @in_place(%A: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %j = %c0 to %c8 step %c1 {
    scf.for %i = %c0 to %c8 step %c1 {
      %v = memref.load %A[%i, %j] : memref<8x8xf32>
      memref.store %v, %A[%j, %i] : memref<8x8xf32>
    } {nest.vectorize}
  }
  return
}

// The branch may be all that keeps the load inside its array.
// CHECK-LABEL: @guarded(
// CHECK-NOT: vector.
func.func @guarded(%A: memref<?x8xf32>, %B: memref<8x8xf32>, %rows: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %j = %c0 to %c8 step %c1 {
    scf.for %i = %c0 to %c8 step %c1 {
      %exists = arith.cmpi slt, %i, %rows : index
      scf.if %exists {
        %v = memref.load %A[%i, %j] : memref<?x8xf32>
        memref.store %v, %B[%j, %i] : memref<8x8xf32>
      }
    } {nest.vectorize}
  }
  return
}

}
