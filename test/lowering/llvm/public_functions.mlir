// RUN: milliner-opt %s --split-input-file --llvm | FileCheck %s

// Without an interface, a public function gets the entry that its types imply.
// CHECK: llvm.func @square(%arg0: !llvm.ptr) attributes {milliner.interface
// CHECK: llvm.func internal @square.body(
// CHECK: llvm.fmul
func.func @square(%a: memref<8xf32>) {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %8 = arith.constant 8 : index
  scf.for %i = %0 to %8 step %1 {
    %x = memref.load %a[%i] : memref<8xf32>
    %y = arith.mulf %x, %x : f32
    memref.store %y, %a[%i] : memref<8xf32>
  }
  return
}

// -----

// Types that imply none are passed as upstream passes them.
// CHECK: llvm.func @pair(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64, %arg3: i64, %arg4: i64) -> !llvm.struct<(f32, i64)>
// CHECK: llvm.call @pair.body(
// CHECK: llvm.func @_mlir_ciface_pair(
// CHECK: llvm.func internal @pair.body(
func.func @pair(%a: memref<?xf32>) -> (f32, index) attributes {llvm.emit_c_interface} {
  %0 = arith.constant 0 : index
  %x = memref.load %a[%0] : memref<?xf32>
  %n = memref.dim %a, %0 : memref<?xf32>
  return %x, %n : f32, index
}

// CHECK: llvm.func @twice(%arg0: vector<4xf32>) -> vector<4xf32>
// CHECK: llvm.fadd
func.func @twice(%v: vector<4xf32>) -> vector<4xf32> {
  %sum = arith.addf %v, %v : vector<4xf32>
  return %sum : vector<4xf32>
}
