// RUN: milliner-opt %s --load-pass-plugin=%S/Inputs/swish.py --es-expand-operators --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @declared(
// CHECK-NEXT: "es.constant"() {value = dense<2.000000e+00>
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: "es.sigmoid"
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: return
!t = tensor<3xf32>
func.func @declared(%x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
  %1 = "es.custom"(%0) {prototype = {name = "Swish", inputs = ["x"], attributes = ["beta"]}, settings = {beta = 2.0}} : (tuple<!t>) -> !t
  return %1 : !t
}

// -----

!t = tensor<3xf32>
func.func @undeclared(%x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
  // expected-error @below {{the operator 'Unheard' has no expansion}}
  %1 = "es.custom"(%0) {prototype = {name = "Unheard", inputs = ["x"]}, settings = {}} : (tuple<!t>) -> !t
  return %1 : !t
}
