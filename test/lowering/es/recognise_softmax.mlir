// RUN: milliner-opt %s --es-recognise-softmax | FileCheck %s

!t = tensor<3x3xf32>
!row = tensor<1x3xf32>

// CHECK-LABEL: @first_axis(
// CHECK-NEXT: %0 = "es.softmax"(%arg0) {axis = -2
// CHECK-NEXT: return %0
func.func @first_axis(%x: !t) -> !t {
  %0 = "es.reduce_max"(%x) {axes = [0], keepdims = true} : (!t) -> !row
  %1 = "es.sub"(%x, %0) : (!t, !row) -> !t
  %2 = "es.exp"(%1) : (!t) -> !t
  %3 = "es.reduce_sum"(%2) {axes = [-2], keepdims = true} : (!t) -> !row
  %4 = "es.div"(%2, %3) : (!t, !row) -> !t
  return %4 : !t
}

// This overflows to NaN where a softmax would not.
// CHECK-LABEL: @no_peak(
// CHECK-NEXT: "es.exp"
func.func @no_peak(%x: !t) -> !t {
  %0 = "es.exp"(%x) : (!t) -> !t
  %1 = "es.reduce_sum"(%0) {axes = [0], keepdims = true} : (!t) -> !row
  %2 = "es.div"(%0, %1) : (!t, !row) -> !t
  return %2 : !t
}
