// RUN: milliner-opt %s --split-input-file --verify-diagnostics --llvm-outline-parallel | FileCheck %s

// Constants and views are made again in the task; only the array and the number are passed.
// CHECK-LABEL: func.func private @fill.range(%arg0: index, %arg1: index, %arg2: f32, %arg3: memref<8xf32>) {
// CHECK: memref.cast %arg3
// CHECK: scf.for %{{.*}} = %arg0 to %arg1
// CHECK-NOT: nest.parallel
// CHECK: llvm.func @fill.range.task(%arg0: !llvm.ptr, %arg1: i64, %arg2: i64)
// CHECK: func.call @fill.range(
// CHECK: func.func @fill(
// CHECK: %[[CONTEXT:.*]] = llvm.alloca
// CHECK-NOT: scf.for
// CHECK: call @milliner_parallel(%{{.*}}, %[[CONTEXT]], %c1, %arg2, %c1_i32, %c3_i32)
func.func @fill(%a: memref<8xf32>, %x: f32, %n: index) {
  %1 = arith.constant 1 : index
  %view = memref.cast %a : memref<8xf32> to memref<?xf32>
  scf.for %i = %1 to %n step %1 {
    memref.store %x, %view[%i] : memref<?xf32>
  } {nest.parallel = {dynamic = true, max_threads = 3}}
  return
}

// -----

// The status goes last, down every level, and the context's room is taken outside any loop.
// CHECK-LABEL: func.func private @nested.range.range(%arg0: index, %arg1: index, %arg2: !llvm.ptr) attributes {milliner.takes_status}
// CHECK: func.func private @nested.range(%arg0: index, %arg1: index, %arg2: index, %arg3: !llvm.ptr) attributes {milliner.takes_status}
// CHECK: llvm.alloca
// CHECK: scf.for
// CHECK: call @milliner_parallel
func.func private @nested(%n: index, %status: !llvm.ptr) attributes {milliner.takes_status} {
  %1 = arith.constant 1 : index
  scf.for %i = %1 to %n step %1 {
    scf.for %j = %1 to %n step %1 {} {nest.parallel = {}}
  } {nest.parallel = {}}
  return
}

// -----

func.func @strided(%n: index) {
  // expected-error @below {{a parallel loop counts an index in steps of one}}
  scf.for %i = %n to %n step %n {} {nest.parallel = {}}
  return
}
