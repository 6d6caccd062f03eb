// RUN: milliner-opt %s --nest-plan-arena --cse | FileCheck %s

!m = memref<100xf32>
func.func private @kernel(!m, !m)

// The third buffer takes the place of the first. Each starts on a cache line.
// CHECK-LABEL: @chain(
// CHECK-NEXT: %[[ARENA:.*]] = "nest.temp"() {zeroed = false} : () -> memref<896xi8>
// CHECK: %[[FIRST:.*]] = memref.view %[[ARENA]][%c0]
// CHECK: %[[SECOND:.*]] = memref.view %[[ARENA]][%c448]
// CHECK: call @kernel(%[[SECOND]], %[[FIRST]])
func.func @chain(%x: !m, %y: !m) {
  %a = "nest.temp"() : () -> !m
  %b = "nest.temp"() : () -> !m
  %c = "nest.temp"() : () -> !m
  func.call @kernel(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @kernel(%a, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  func.call @kernel(%b, %c) {nest.outputs = 1, nest.phase = 2} : (!m, !m) -> ()
  func.call @kernel(%c, %y) {nest.outputs = 1, nest.phase = 3} : (!m, !m) -> ()
  return
}

// The last reader of one buffer runs beside the writer of the other.
// CHECK-LABEL: @side_by_side(
// CHECK-NEXT: memref<896xi8>
func.func @side_by_side(%x: !m, %y: !m, %z: !m) {
  %a = "nest.temp"() : () -> !m
  %b = "nest.temp"() : () -> !m
  func.call @kernel(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @kernel(%a, %y) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  func.call @kernel(%x, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  func.call @kernel(%b, %z) {nest.outputs = 1, nest.phase = 2} : (!m, !m) -> ()
  return
}
