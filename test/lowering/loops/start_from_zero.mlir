// RUN: milliner-opt %s --nest-fill-caches | FileCheck %s

// Each element of %once gets one term, and each of %again gets eight.
// CHECK-DAG: %[[ONCE:.*]] = "nest.temp"() {zeroed = false}
// CHECK-DAG: %[[AGAIN:.*]] = "nest.temp"() {zeroed = true}
// CHECK-NOT: memref.load %[[ONCE]]
// CHECK: memref.load %[[AGAIN]]
func.func @sums(%B: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %once = "nest.temp"() {zeroed = true} : () -> memref<8xf32>
  %again = "nest.temp"() {zeroed = true} : () -> memref<1xf32>
  scf.for %i = %c0 to %c8 step %c1 {
    %a = memref.load %once[%i] : memref<8xf32>
    %b = arith.addf %a, %v : f32
    memref.store %b, %once[%i] : memref<8xf32>
    %c = memref.load %again[%c0] : memref<1xf32>
    %d = arith.addf %c, %v : f32
    memref.store %d, %again[%c0] : memref<1xf32>
  }
  scf.for %i = %c0 to %c8 step %c1 {
    %a = memref.load %once[%i] : memref<8xf32>
    memref.store %a, %B[%i] : memref<8xf32>
  }
  return
}
