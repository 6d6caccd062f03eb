// RUN: milliner-opt %s --split-input-file --verify-diagnostics --llvm-add-entries --llvm-add-entries | FileCheck %s

// A graph checks the CPU, then returns the status that it hands to everything it calls.
// CHECK-LABEL: llvm.func @graph(%arg0: !llvm.ptr) -> i32 attributes {milliner.interface
// CHECK: %[[STATUS:.*]] = llvm.alloca
// CHECK: func.call @milliner_cpu_has(%c1_i32{{.*}}, %c32_i32)
// CHECK: llvm.store %c3_i32, %[[STATUS]]
// CHECK: scf.if
// CHECK: func.call @graph.body(%{{.*}}, %[[STATUS]])
// CHECK: %[[CODE:.*]] = llvm.load %[[STATUS]]
// CHECK-NEXT: llvm.return %[[CODE]]
// CHECK: func.func private @graph.body(%arg0: memref<4xf32>, %arg1: !llvm.ptr) attributes {milliner.takes_status}
// CHECK-NEXT: call @kernel.body(%arg0, %arg1)
// CHECK-NOT: llvm.func
// CHECK: func.func private @kernel.body(%arg0: memref<4xf32>, %arg1: !llvm.ptr) attributes {milliner.takes_status}
#y = {name = "y", dtype = "float32", usage = "output", shape = [4]}
module attributes {milliner.machine = {features = ["avx2"]}} {
  func.func @graph(%y: memref<4xf32>) attributes {milliner.interface = {is_graph = true, parameters = [#y]}} {
    call @kernel(%y) : (memref<4xf32>) -> ()
    return
  }
  func.func private @kernel(%y: memref<4xf32>) attributes {milliner.interface = {parameters = [#y]}} {
    return
  }
}

// -----

// A nest has no status to return. Its run-time size is a field of the array, wherever it stands.
// CHECK-LABEL: llvm.func @nest(%arg0: !llvm.ptr, %arg1: i64, %arg2: i16) attributes
// CHECK: llvm.insertvalue %arg1, %{{.*}}[3, 0]
// CHECK: arith.bitcast %arg2 : i16 to f16
// CHECK-NOT: milliner_cpu_has
// CHECK: func.call @nest.body
// CHECK: scf.if
// CHECK: func.call @milliner_abort
func.func @nest(%a: memref<?xf32>, %n: index, %h: f16) attributes {milliner.interface = {parameters = [
    {name = "a", dtype = "float32", usage = "input", shape = ["n"]},
    {name = "n", dtype = "index", usage = "input", form = "dimension"},
    {name = "h", dtype = "float16", usage = "input", form = "scalar"}]}} {
  return
}

// -----

// expected-error @below {{the parameter 'a' does not describe memref<4xf32>}}
func.func @f(%a: memref<4xf32>) attributes {milliner.interface = {parameters = [
    {name = "a", dtype = "float32", usage = "input", shape = [5]}]}} {
  return
}

// -----

// expected-error @below {{must have one parameter for each argument}}
func.func @f(%a: memref<4xf32>) attributes {milliner.interface = {parameters = []}} {
  return
}
