// RUN: milliner-opt %s --nest-vectorize --canonicalize --cse | FileCheck %s

// One byte of each word is a shift of whole words, and not a gather.
// CHECK-LABEL: @third_bytes(
// CHECK: vector.load %arg0[%c0] : memref<64xi8>, vector<64xi8>
// CHECK: arith.shrui {{.*}} : vector<16xi32>
// CHECK: arith.trunci {{.*}} to vector<16xi8>
func.func @third_bytes(%A: memref<64xi8>, %B: memref<16xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  scf.for %j = %c0 to %c16 step %c1 {
    %at = affine.apply affine_map<(j) -> (4 * j + 2)>(%j)
    %a = memref.load %A[%at] : memref<64xi8>
    memref.store %a, %B[%j] : memref<16xi8>
  } {nest.vectorize}
  return
}

// Here the last word is not all there.
// CHECK-LABEL: @cut_short(
// CHECK-NOT: vector.load
// CHECK: vector.from_elements
func.func @cut_short(%A: memref<63xi8>, %B: memref<16xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  scf.for %j = %c0 to %c16 step %c1 {
    %at = affine.apply affine_map<(j) -> (4 * j + 2)>(%j)
    %a = memref.load %A[%at] : memref<63xi8>
    memref.store %a, %B[%j] : memref<16xi8>
  } {nest.vectorize}
  return
}
