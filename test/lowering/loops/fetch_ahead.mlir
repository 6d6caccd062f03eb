// RUN: milliner-opt %s --nest-vectorize | FileCheck %s

// Neighbours share a prefetch, and a small array needs none.
// CHECK: memref.prefetch %arg0[{{.*}}], read, locality<3>
// CHECK-NOT: memref.prefetch
func.func @streams(%A: memref<1000000xf32>, %B: memref<4096xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4096 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %v = memref.load %A[%i] : memref<1000000xf32>
    %u = memref.load %A[%next] : memref<1000000xf32>
    %w = arith.addf %u, %v : f32
    memref.store %w, %B[%i] : memref<4096xf32>
  } {nest.fetch_ahead, nest.vectorize}
  return
}
