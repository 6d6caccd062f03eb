// RUN: milliner-opt %s --nest-place-caches | FileCheck %s

// The cache of B[j, k] leaves the loop over i, but not the one over j.
// CHECK-LABEL: @hoisted(
// CHECK: scf.for
// CHECK-NEXT: "nest.cached"
// CHECK-NEXT: scf.for
// CHECK-NEXT: scf.for
func.func @hoisted(%A: memref<8x8xf32>, %B: memref<8x8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %j = %c0 to %c8 step %c1 {
    scf.for %i = %c0 to %c8 step %c1 {
      "nest.cached"(%B) ({
        scf.for %k = %c0 to %c8 step %c1 {
          %v = memref.load %B[%j, %k] : memref<8x8xf32>
          memref.store %v, %A[%i, %k] : memref<8x8xf32>
        }
        transform.yield
      }) {request = {}} : (memref<8x8xf32>) -> ()
    }
  }
  return
}

// Twenty elements hold a row, but not the matrix.
// CHECK-LABEL: @budget(
// CHECK: scf.for
// CHECK-NEXT: "nest.cached"
// CHECK-NEXT: scf.for
// CHECK: request = {}
func.func @budget(%A: memref<8x8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  "nest.cached"(%A) ({
    scf.for %i = %c0 to %c8 step %c1 {
      scf.for %j = %c0 to %c8 step %c1 {
        memref.store %v, %A[%i, %j] : memref<8x8xf32>
      }
    }
    transform.yield
  }) {request = {max_elements = 20}} : (memref<8x8xf32>) -> ()
  return
}
