// RUN: milliner-opt %s --nest-vectorize --cse | FileCheck %s

module attributes {milliner.machine = {features = ["avx512vnni"], vector_bytes = 64}} {

// CHECK-LABEL: @dot(
// CHECK: vector.load %arg0{{.*}} vector<4xi8>
// CHECK: vector.load %arg1{{.*}} vector<64xi8>
// CHECK: llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.512"
// CHECK-NOT: scf.for
func.func @dot(%A: memref<4xi8>, %B: memref<16x4xi8>, %C: memref<16xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  scf.for %j = %c0 to %c16 step %c1 {
    scf.for %k = %c0 to %c4 step %c1 {
      %a = memref.load %A[%k] : memref<4xi8>
      %b = memref.load %B[%j, %k] : memref<16x4xi8>
      %c = memref.load %C[%j] : memref<16xi32>
      %x = arith.extui %a : i8 to i32
      %y = arith.extsi %b : i8 to i32
      %p = arith.muli %x, %y : i32
      %s = arith.addi %c, %p : i32
      memref.store %s, %C[%j] : memref<16xi32>
    } {nest.unroll}
  } {nest.vectorize}
  return
}

// Unsigned words fit no instruction.
// CHECK-LABEL: @too_wide(
// CHECK-NOT: llvm.call_intrinsic
// CHECK: arith.muli {{.*}} : vector<16xi32>
func.func @too_wide(%A: memref<2xi16>, %B: memref<2x16xi16>, %C: memref<16xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  scf.for %j = %c0 to %c16 step %c1 {
    scf.for %k = %c0 to %c2 step %c1 {
      %a = memref.load %A[%k] : memref<2xi16>
      %b = memref.load %B[%k, %j] : memref<2x16xi16>
      %c = memref.load %C[%j] : memref<16xi32>
      %x = arith.extui %a : i16 to i32
      %y = arith.extsi %b : i16 to i32
      %p = arith.muli %x, %y : i32
      %s = arith.addi %c, %p : i32
      memref.store %s, %C[%j] : memref<16xi32>
    } {nest.unroll}
  } {nest.vectorize}
  return
}

// CHECK-LABEL: @interleave(
// CHECK: vector.shuffle {{.*}} [0, 3, 1, 4, 2, 5]
// CHECK: vector.store {{.*}} vector<6xi16>
func.func @interleave(%A: memref<2x3xi16>, %B: memref<3x2xi16>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  scf.for %j = %c0 to %c3 step %c1 {
    scf.for %k = %c0 to %c2 step %c1 {
      %a = memref.load %A[%k, %j] : memref<2x3xi16>
      memref.store %a, %B[%j, %k] : memref<3x2xi16>
    } {nest.unroll}
  } {nest.vectorize}
  return
}
}
