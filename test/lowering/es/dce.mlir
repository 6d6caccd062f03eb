// RUN: milliner-opt %s --es-dce | FileCheck %s

!t = tensor<3xf32>

// CHECK-LABEL: @dead_chain(
// CHECK-NEXT: %0 = "es.neg"(%arg0)
// CHECK-NEXT: return %0
func.func @dead_chain(%x: !t) -> !t {
  %live = "es.neg"(%x) : (!t) -> !t
  %0 = "es.exp"(%live) : (!t) -> !t
  %1 = builtin.unrealized_conversion_cast %0, %x : !t, !t to tuple<!t, !t>
  %2 = "es.concat"(%1) {axis = 0} : (tuple<!t, !t>) -> tensor<6xf32>
  return %live : !t
}

// CHECK-LABEL: @other_dialects(
// CHECK-NEXT: arith.addi
// CHECK-NEXT: unrealized_conversion_cast
func.func @other_dialects(%i: index) {
  %0 = arith.addi %i, %i : index
  %1 = builtin.unrealized_conversion_cast %i : index to tuple<index>
  return
}

// CHECK-LABEL: @sizes(
// CHECK-NEXT: "es.require"
// CHECK-NEXT: "es.measure"(%arg1) {size = "used"}
// CHECK-NEXT: "es.iota"
// CHECK-NEXT: return
func.func @sizes(%x: tensor<?xf32, ["n"]>, %k: tensor<i64>) -> tensor<?xi64, ["used"]> {
  "es.require"() {size = "n - 1", message = "needs an element"} : () -> ()
  %0 = "es.neg"(%k) : (tensor<i64>) -> tensor<i64>
  "es.measure"(%0) {size = "unused"} : (tensor<i64>) -> ()
  "es.measure"(%k) {size = "used"} : (tensor<i64>) -> ()
  %1 = "es.size"() {size = "unused"} : () -> tensor<i64>
  %2 = "es.iota"() {size = "used"} : () -> tensor<?xi64, ["used"]>
  return %2 : tensor<?xi64, ["used"]>
}
