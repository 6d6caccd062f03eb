// RUN: milliner-opt %s --nest-merge-phases | FileCheck %s

!m = memref<8xf32>

// CHECK-LABEL: func.func private @wide(
// CHECK-SAME: %arg2: index, %arg3: index) attributes {nest.tasks = 8
// CHECK: scf.for %{{.*}} = %arg2 to %arg3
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
// CHECK: func.call @wide(%arg0, %arg1, %[[TASK]], %{{.*}})
// CHECK: func.call @small(%arg0, %arg2)
// CHECK: nest.parallel
// CHECK: call @wide(%arg1, %arg2, %c0{{.*}}, %c8{{.*}})
func.func @graph(%x: !m, %a: !m, %b: !m) {
  func.call @wide(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @small(%x, %b) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @wide(%a, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  return
}

// Of a kernel that was compiled apart, only the declaration is known.
// CHECK-LABEL: func.func private @apart(memref<8xf32>, memref<8xf32>, index, index)
// CHECK: scf.for %[[TASK:.*]] = %c0 to %c5
// CHECK: func.call @apart(%arg0, %arg1, %[[TASK]], %{{.*}})
func.func private @apart(!m, !m) attributes {nest.separate, nest.tasks = 4, nest.threaded}
func.func @declared(%x: !m, %a: !m, %b: !m) {
  func.call @apart(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @small(%x, %b) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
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
