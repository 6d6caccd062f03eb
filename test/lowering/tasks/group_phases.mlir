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
