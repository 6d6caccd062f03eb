// RUN: milliner-opt %s --nest-profile --split-input-file | FileCheck %s

// CHECK-LABEL: func.func @graph(
// CHECK-NEXT: call @kernel(%arg0) {{.*}}nest.phase
// CHECK: func.func @graph_profile(%arg0: memref<8xf32>, %arg1: memref<1xi64>)
// CHECK-NEXT: nanoseconds
// CHECK-NEXT: call @kernel(%arg0) {nest.outputs = 1 : i64}
// CHECK-NEXT: nanoseconds
// CHECK: memref.store %{{.*}}, %arg1
module attributes {milliner.profile} {
  func.func private @kernel(memref<8xf32>)
  func.func @graph(%y: memref<8xf32>) attributes {milliner.interface = {is_graph = true, parameters = [{name = "y", dtype = "float32", usage = "output", shape = [8]}]}} {
    func.call @kernel(%y) {nest.outputs = 1, nest.phase = 0} : (memref<8xf32>) -> ()
    return
  }
}

// -----

// CHECK-LABEL: func.func @not_asked_for(
// CHECK-NOT: _profile
func.func @not_asked_for() attributes {milliner.interface = {is_graph = true, parameters = []}} {
  return
}
