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
  %1 = "es.custom"(%0) {prototype = "REG_OP(Swish).INPUT(x, {}).OUTPUT(y, {}).ATTR(beta, Float, 1).OP_END_FACTORY_REG(Swish)", settings = {beta = 2.0}} : (tuple<!t>) -> !t
  return %1 : !t
}

// -----

!t = tensor<3xf32>
func.func @undeclared(%x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !t to tuple<!t>
  // expected-error @below {{the operator 'Unheard' has no expansion}}
  %1 = "es.custom"(%0) {prototype = "REG_OP(Unheard).INPUT(x, {}).OUTPUT(y, {}).OP_END_FACTORY_REG(Unheard)", settings = {}} : (tuple<!t>) -> !t
  return %1 : !t
}
