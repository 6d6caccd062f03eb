// RUN: milliner-opt %s --split-input-file --verify-diagnostics --debug-clone --debug-clone | FileCheck %s

// CHECK-LABEL: module attributes {milliner.debug = {cloned = true
// CHECK: func.func @f(
// CHECK: call @g()
// CHECK: "nest.split"
// CHECK: func.func @f.plain({{.*}}milliner.plain
// CHECK: "nest.nest"
// CHECK: call @g.plain()
// CHECK-NOT: "nest.split"
// CHECK: func.func private @g()
// CHECK: func.func private @g.plain()
// CHECK-NOT: .plain.plain
module attributes {milliner.debug = {tolerance = 1.0e-5}} {
  func.func @f(%n: index) {
    "nest.schedule"() ({
      %space, %i = "nest.nest"(%n) ({
      ^bb0(%index: index):
        func.call @g() : () -> ()
        transform.yield
      }) : (index) -> (!nest.space, !nest.loop)
      %outer, %inner = "nest.split"(%i) {by = 4} : (!nest.loop) -> (!nest.loop, !nest.loop)
      transform.yield
    }) : () -> ()
    return
  }
  func.func private @g() {
    return
  }
}

// -----

// CHECK-LABEL: func.func @packed(
// CHECK-NOT: .plain
module attributes {milliner.debug = {tolerance = 1.0e-5}} {
  // expected-warning @below {{debug mode cannot check 'packed'}}
  func.func @packed(%a: memref<4xf32>) {
    "nest.schedule"() ({
      "nest.pack"(%a) {pack_function = "pack", size_function = "size"} : (memref<4xf32>) -> ()
      transform.yield
    }) : () -> ()
    return
  }
}

// -----

// CHECK-LABEL: func.func @release(
// CHECK-NOT: .plain
func.func @release() {
  return
}
