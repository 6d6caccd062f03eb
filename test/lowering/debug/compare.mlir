// RUN: milliner-opt %s --debug-compare --debug-compare | FileCheck %s

!m = memref<4xf32>
#interface = {parameters = [
  {name = "a", dtype = "float32", usage = "input", shape = [4]},
  {name = "b", dtype = "float32", usage = "input_output", shape = [4]}]}

module attributes {milliner.debug = {tolerance = 0.5, cloned = true}} {
  // Only what is written is copied, and the caller gets the scheduled result.
  // CHECK: func.func @f({{.*}}milliner.interface
  // CHECK: call @milliner_copy
  // CHECK-NEXT: call @f.plain(%arg0, %{{[0-9]+}})
  // CHECK-NEXT: call @f.checked(%arg0, %arg1)
  // CHECK: call @milliner_compare
  // CHECK-NEXT: return
  // CHECK: func.func private @f.checked(%arg0: memref<4xf32>, %arg1: memref<4xf32>) {
  func.func @f(%a: !m, %b: !m) attributes {milliner.interface = #interface} {
    return
  }

  // CHECK: func.func private @f.plain({{.*}}) attributes {milliner.plain}
  func.func @f.plain(%a: !m, %b: !m) attributes {milliner.interface = #interface, milliner.plain} {
    return
  }

  // A call from within is not checked a second time.
  // CHECK: func.func private @caller(
  // CHECK-NEXT: call @f.checked
  func.func private @caller(%a: !m, %b: !m) {
    call @f(%a, %b) : (!m, !m) -> ()
    return
  }
}
