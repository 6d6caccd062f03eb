// RUN: milliner-opt %s --nest-profile --split-input-file | FileCheck %s

!m = memref<8xf32>
module attributes {milliner.profile} {
func.func private @kernel(!m, !m)

// CHECK: func.func @graph(
// CHECK-NOT: milliner_nanoseconds
// CHECK: func.func @graph_profile(%arg0: memref<8xf32>, %arg1: memref<8xf32>, %arg2: memref<1xi64>)
// CHECK: %[[START:.*]] = call @milliner_nanoseconds
// CHECK-NEXT: call @kernel
// CHECK-NEXT: %[[END:.*]] = call @milliner_nanoseconds
// CHECK-NEXT: arith.subi %[[END]], %[[START]]
func.func @graph(%x: !m, %y: !m) attributes {milliner.interface = {is_graph = true, parameters = [
    {name = "x", dtype = "float32", usage = "input", shape = [8]},
    {name = "y", dtype = "float32", usage = "output", shape = [8]}]}} {
  func.call @kernel(%x, %y) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  return
}
}

// -----

!m = memref<8xf32>
module attributes {milliner.profile} {
func.func private @kernel(!m, !m)

// CHECK: func.func @branch_profile({{.*}}, %[[TIMES:.*]]: memref<2xi64>)
// CHECK-COUNT-2: memref.store {{.*}}, %[[TIMES]]
// CHECK: scf.if
// CHECK-NEXT: call @milliner_nanoseconds
// CHECK-NEXT: call @kernel
// CHECK: arith.addi
// CHECK: call @milliner_nanoseconds
// CHECK-NEXT: memref.copy
// CHECK: func.func @branch_runs(
// CHECK-NOT: milliner_nanoseconds
// CHECK: scf.if
// CHECK: arith.addi
// CHECK: call @kernel
func.func @branch(%c: i1, %x: !m, %y: !m) attributes {milliner.interface = {is_graph = true, parameters = [
    {name = "c", dtype = "bool", usage = "input", form = "scalar"},
    {name = "x", dtype = "float32", usage = "input", shape = [8]},
    {name = "y", dtype = "float32", usage = "output", shape = [8]}]}} {
  scf.if %c {
    func.call @kernel(%x, %y) {nest.outputs = 1} : (!m, !m) -> ()
  } else {
    memref.copy %x, %y : !m to !m
  }
  return
}
}

// -----

// CHECK-LABEL: func.func @not_asked_for(
// CHECK-NOT: _profile
func.func @not_asked_for() attributes {milliner.interface = {is_graph = true, parameters = []}} {
  return
}
