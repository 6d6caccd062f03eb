// RUN: milliner-opt %s --nest-merge-phases | FileCheck %s

!m = memref<8xf32>

// CHECK-LABEL: func.func private @wide_task(%arg0: index,
// CHECK-NOT: scf.for
// CHECK: memref.load %arg1[%arg0]
func.func private @wide(%x: !m, %y: !m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    %v = memref.load %x[%i] : !m
    memref.store %v, %y[%i] : !m
  } {nest.parallel = {}}
  return
}

func.func private @small(%x: !m, %y: !m) {
  return
}

// Eight tasks and one make nine. A phase of one kernel keeps its call.
// CHECK-LABEL: @graph(
// CHECK: scf.for %[[TASK:.*]] = %c0 to %c9
// CHECK: func.call @wide_task(%[[TASK]], %arg0, %arg1)
// CHECK: func.call @small(%arg0, %arg2)
// CHECK: nest.parallel
// CHECK-NEXT: call @wide(%arg1, %arg2)
func.func @graph(%x: !m, %a: !m, %b: !m) {
  func.call @wide(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @small(%x, %b) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @wide(%a, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  return
}

// A chain is one task. Small kernels get threads only if there is enough work to spread.
func.func private @some(%x: !m, %y: !m) attributes {nest.estimate = {cycles = 15000.0}} {
  return
}
// CHECK-LABEL: @chains(
// CHECK: scf.for %{{.*}} = %c0 to %c2
// CHECK: func.call @some(%arg0, %arg1)
// CHECK-NEXT: func.call @some(%arg1, %arg3)
// CHECK: func.call @some(%arg0, %arg2)
// CHECK-NEXT: func.call @some(%arg2, %arg4)
// CHECK: nest.parallel
// CHECK-NEXT: call @some(%arg3, %arg1)
// CHECK-NEXT: call @some(%arg4, %arg2)
func.func @chains(%x: !m, %a: !m, %b: !m, %c: !m, %d: !m) {
  func.call @some(%x, %a) {nest.outputs = 1, nest.phase = 0, nest.chain = 0} : (!m, !m) -> ()
  func.call @some(%x, %b) {nest.outputs = 1, nest.phase = 0, nest.chain = 1} : (!m, !m) -> ()
  func.call @some(%a, %c) {nest.outputs = 1, nest.phase = 0, nest.chain = 0} : (!m, !m) -> ()
  func.call @some(%b, %d) {nest.outputs = 1, nest.phase = 0, nest.chain = 1} : (!m, !m) -> ()
  func.call @some(%c, %a) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  func.call @some(%d, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  return
}
