// RUN: milliner-opt %s --nest-group-phases | FileCheck %s

!m = memref<8xf32>
func.func private @kernel(!m, !m)

// CHECK-LABEL: @graph(
// CHECK-NEXT: nest.phase = 0
// CHECK-NEXT: nest.phase = 0
// CHECK-NEXT: nest.phase = 1
// CHECK-NEXT: nest.phase = 2
func.func @graph(%x: !m, %a: !m, %b: !m, %c: !m) {
  func.call @kernel(%x, %a) {nest.outputs = 1} : (!m, !m) -> ()
  func.call @kernel(%x, %b) {nest.outputs = 1} : (!m, !m) -> ()
  // Reads what the phase writes.
  func.call @kernel(%a, %c) {nest.outputs = 1} : (!m, !m) -> ()
  // Writes what the phase reads.
  func.call @kernel(%x, %a) {nest.outputs = 1} : (!m, !m) -> ()
  return
}

// CHECK-LABEL: @around_a_copy(
// CHECK-NEXT: nest.phase = 0
// CHECK-NEXT: memref.copy
// CHECK-NEXT: nest.phase = 1
func.func @around_a_copy(%x: !m, %a: !m, %b: !m, %c: !m) {
  func.call @kernel(%x, %a) {nest.outputs = 1} : (!m, !m) -> ()
  memref.copy %a, %b : !m to !m
  func.call @kernel(%b, %c) {nest.outputs = 1} : (!m, !m) -> ()
  return
}

func.func private @threaded(%x: !m, %y: !m) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %c1 step %c1 {
  } {nest.parallel = {}}
  return
}

// Small kernels that need each other make one task. A kernel with threads of its own does not.
#small = {flops = 0, bytes = 64}
// CHECK-LABEL: @chains(
// CHECK-NEXT: nest.chain = 1 {{.*}}nest.phase = 0
// CHECK-NEXT: {nest.outputs = 1 : i64, nest.phase = 0
// CHECK-NEXT: nest.chain = 1 {{.*}}nest.phase = 0
// CHECK-NEXT: {nest.outputs = 1 : i64, nest.phase = 1
func.func @chains(%x: !m, %a: !m, %b: !m, %c: !m) {
  func.call @kernel(%x, %a) {nest.outputs = 1, nest.work = #small} : (!m, !m) -> ()
  func.call @kernel(%x, %b) {nest.outputs = 1, nest.work = #small} : (!m, !m) -> ()
  func.call @kernel(%a, %c) {nest.outputs = 1, nest.work = #small} : (!m, !m) -> ()
  func.call @threaded(%c, %a) {nest.outputs = 1, nest.work = #small} : (!m, !m) -> ()
  return
}
