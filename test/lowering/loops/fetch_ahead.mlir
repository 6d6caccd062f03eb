// RUN: milliner-opt %s --nest-vectorize --split-input-file | FileCheck %s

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

// -----

// Where a vector across two lines stalls, a caller's array is fetched even from the L2 cache.
// CHECK-LABEL: @split_lines(
// CHECK: memref.prefetch %arg0[
// CHECK-NOT: memref.prefetch
module attributes {milliner.machine = {cpu = "icelake-server", vector_bytes = 64}} {
func.func @split_lines(%A: memref<16384xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 16384 : index
  %aligned = "nest.temp"() {zeroed = false} : () -> memref<16384xf32>
  scf.for %i = %c0 to %n step %c1 {
    %v = memref.load %A[%i] : memref<16384xf32>
    memref.store %v, %aligned[%i] : memref<16384xf32>
  } {nest.fetch_ahead, nest.vectorize}
  return
}
}
