// RUN: milliner-opt %s --nest-plan-arena | FileCheck %s

!m = memref<?xf32>
func.func private @kernel(!m, !m)

// Two of the three buffers are alive at once. With bounds, the most that they take is known.
// CHECK-LABEL: @chain(
// CHECK: %[[ARENA:.*]] = "nest.temp"(%{{.*}}) {nest.most_bytes = 1.280000e+02 : f64{{.*}} -> memref<?xi8>
// CHECK-NOT: nest.temp
// CHECK: memref.view %[[ARENA]][%[[START:[a-z0-9_]+]]]
// CHECK: memref.view %[[ARENA]]
// CHECK: memref.view %[[ARENA]][%[[START]]]
func.func @chain(%x: !m, %y: !m) {
  %n = "nest.open_size"() {size = "n[:16:]"} : () -> index
  %a = "nest.temp"(%n) : (index) -> !m
  %b = "nest.temp"(%n) : (index) -> !m
  %c = "nest.temp"(%n) : (index) -> !m
  func.call @kernel(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  func.call @kernel(%a, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  func.call @kernel(%b, %c) {nest.outputs = 1, nest.phase = 2} : (!m, !m) -> ()
  func.call @kernel(%c, %y) {nest.outputs = 1, nest.phase = 3} : (!m, !m) -> ()
  return
}

// A size that the data decides gets a further block, once it has been tested.
// CHECK-LABEL: @measured(
// CHECK: "nest.temp"{{.*}} -> memref<?xi8>
// CHECK: "nest.bind_size"
// CHECK-NEXT: "nest.require_size"
// CHECK: "nest.temp"{{.*}} -> memref<?xi8>
func.func @measured(%x: !m, %count: i64) {
  %n = "nest.open_size"() {size = "n"} : () -> index
  %a = "nest.temp"(%n) : (index) -> !m
  func.call @kernel(%x, %a) {nest.outputs = 1, nest.phase = 0} : (!m, !m) -> ()
  "nest.bind_size"(%count) {size = "k"} : (i64) -> ()
  "nest.require_size"() {size = "n - k", message = "too many"} : () -> ()
  %k = "nest.open_size"() {size = "k"} : () -> index
  %b = "nest.temp"(%k) : (index) -> !m
  func.call @kernel(%a, %b) {nest.outputs = 1, nest.phase = 1} : (!m, !m) -> ()
  return
}
