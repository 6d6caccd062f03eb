// RUN: milliner-opt %s --nest-sink-temporaries | FileCheck %s

// Each row has its own sum, but the terms of a row share it.
// CHECK-LABEL: @row_sums(
// CHECK: scf.for
// CHECK-NEXT: "nest.temp"() {zeroed = true}
// CHECK-NEXT: scf.for
func.func @row_sums(%A: memref<8x8xf32>, %B: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %sums = "nest.temp"() {zeroed = true} : () -> memref<8xf32>
  scf.for %i = %c0 to %c8 step %c1 {
    scf.for %j = %c0 to %c8 step %c1 {
      %old = memref.load %sums[%i] : memref<8xf32>
      %v = memref.load %A[%i, %j] : memref<8x8xf32>
      %new = arith.addf %old, %v : f32
      memref.store %new, %sums[%i] : memref<8xf32>
    }
    %sum = memref.load %sums[%i] : memref<8xf32>
    memref.store %sum, %B[%i] : memref<8xf32>
  }
  return
}

// Every iteration writes the scalar before it reads it, so its zero is never seen.
// CHECK-LABEL: @written_first(
// CHECK: scf.for
// CHECK-NEXT: "nest.temp"() {zeroed = false}
func.func @written_first(%A: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %t = "nest.temp"() {zeroed = true} : () -> memref<f32>
  scf.for %i = %c0 to %c8 step %c1 {
    memref.store %v, %t[] : memref<f32>
    %back = memref.load %t[] : memref<f32>
    memref.store %back, %A[%i] : memref<8xf32>
  }
  return
}

// CHECK-LABEL: @written_only_sometimes(
// CHECK: "nest.temp"() {zeroed = true}
// CHECK-NEXT: scf.for
func.func @written_only_sometimes(%A: memref<8xf32>, %flags: memref<8xi1>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %t = "nest.temp"() {zeroed = true} : () -> memref<f32>
  scf.for %i = %c0 to %c8 step %c1 {
    %flag = memref.load %flags[%i] : memref<8xi1>
    scf.if %flag {
      memref.store %v, %t[] : memref<f32>
    }
    %latest = memref.load %t[] : memref<f32>
    memref.store %latest, %A[%i] : memref<8xf32>
  }
  return
}
