// RUN: milliner-opt %s --load-pass-plugin=%S/Inputs/swish.py --es-infer-shapes --split-input-file --verify-diagnostics | FileCheck %s

// Shorthand is spelled out, and a literal takes the element type beside it.
// CHECK-LABEL: @built_in(
// CHECK-SAME: -> tensor<6xf16>
// CHECK-NEXT: "es.reshape"(%{{.*}}) {shape = [6]}
// CHECK-NEXT: "es.constant"() {value = dense<2.000000e+00> : tensor<f16>}
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: return
!t = tensor<*x!es.unknown>
func.func @built_in(%x: tensor<2x3xf16>) -> !t {
  %two = "es.literal"() {value = {dtype = "int8", shape = [], data = "02"}} : () -> !t
  %0 = "es.reshape"(%x) {shape = [-1]} : (tensor<2x3xf16>) -> !t
  %1 = "es.mul"(%0, %two) : (!t, !t) -> !t
  return %1 : !t
}

// -----

// A literal that still waits has one form, whichever type C gave it.
// CHECK-LABEL: @waiting(
// CHECK: "es.literal"() {value = {data = "0200000000000000", dtype = "int64", shape = []}}
!t = tensor<*x!es.unknown>
func.func @waiting(%x: tensor<3xf32>) -> !t {
  %two = "es.literal"() {value = {dtype = "int8", shape = [], data = "02"}} : () -> !t
  %0 = builtin.unrealized_conversion_cast %x : tensor<3xf32> to tuple<tensor<3xf32>>
  %1 = "es.custom"(%0) {prototype = "REG_OP(Unheard).INPUT(x, {}).DYNAMIC_GRAPH(f).OUTPUT(y, {}).OP_END_FACTORY_REG(Unheard)", settings = {}, counts = [1, 0, 1]} : (tuple<tensor<3xf32>>) -> !t
  %2 = "es.mul"(%1, %two) : (!t, !t) -> !t
  return %2 : !t
}

// -----

// Inference stops at an operator that has no meaning.
// CHECK-LABEL: @users(
// CHECK: REG_OP(Swish){{.*}} -> tensor<3xf32>
// CHECK: REG_OP(Unheard){{.*}} : (tuple<tensor<3xf32>>) -> tensor<*xf32>
// CHECK-NEXT: "es.neg"{{.*}} -> tensor<*x!es.unknown>
!t = tensor<*x!es.unknown>
func.func @users(%x: tensor<3xf32>) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : tensor<3xf32> to tuple<tensor<3xf32>>
  %1 = "es.custom"(%0) {prototype = "REG_OP(Swish).INPUT(x, {}).OUTPUT(y, {}).ATTR(beta, Float, 1).OP_END_FACTORY_REG(Swish)", settings = {}} : (tuple<tensor<3xf32>>) -> !t
  %2 = builtin.unrealized_conversion_cast %1 : !t to tuple<!t>
  %3 = "es.custom"(%2) {prototype = "REG_OP(Unheard).INPUT(x, {}).OUTPUT(y, {DT_FLOAT}).OP_END_FACTORY_REG(Unheard)", settings = {}} : (tuple<!t>) -> !t
  %4 = "es.neg"(%3) : (!t) -> !t
  return %4 : !t
}

// -----

!t = tensor<*x!es.unknown>
func.func @mismatch(%a: tensor<2xf32>, %b: tensor<3xf32>) -> !t {
  // expected-error @below {{Add: the shapes [2] and [3] do not broadcast}}
  %0 = "es.add"(%a, %b) : (tensor<2xf32>, tensor<3xf32>) -> !t
  return %0 : !t
}

// -----

!t = tensor<*x!es.unknown>
func.func @missing(%x: tensor<3xf32>) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : tensor<3xf32> to tuple<tensor<3xf32>>
  // expected-error @below {{A needs the attribute 'k'}}
  %1 = "es.custom"(%0) {prototype = "REG_OP(A).INPUT(x, {}).OUTPUT(y, {}).REQUIRED_ATTR(k, Int).OP_END_FACTORY_REG(A)", settings = {}} : (tuple<tensor<3xf32>>) -> !t
  return %1 : !t
}

// -----

!t = tensor<*x!es.unknown>
func.func @miscounted(%x: tensor<3xf32>) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : tensor<3xf32> to tuple<tensor<3xf32>>
  // expected-error @below {{the counts [0, 1] do not fit the ports of A}}
  %1 = "es.custom"(%0) {prototype = "REG_OP(A).INPUT(x, {}).OUTPUT(y, {}).OP_END_FACTORY_REG(A)", settings = {}, counts = [0, 1]} : (tuple<tensor<3xf32>>) -> !t
  return %1 : !t
}

// -----

!t = tensor<*x!es.unknown>
func.func @contradicted(%x: tensor<3xf32>) -> tensor<4xf32> {
  %0 = "es.neg"(%x) : (tensor<3xf32>) -> !t
  %1 = builtin.unrealized_conversion_cast %0 : !t to tuple<!t>
  // expected-error @below {{its shape rule does not give the tensor<4xf32> that it has}}
  %2 = "es.custom"(%1) {prototype = "REG_OP(Swish).INPUT(x, {}).OUTPUT(y, {}).ATTR(beta, Float, 1).OP_END_FACTORY_REG(Swish)", settings = {}} : (tuple<!t>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}

// -----

// A product fixes `k`. `n` may be 1 or 5, so it is tested and expanded.
// CHECK-LABEL: @open_sizes(
// CHECK-SAME: tensor<?x3xf32, ["n"]>, {{.*}} -> tensor<5xf32>
// CHECK-NEXT: "es.require"() {message = "Add: the shapes [n] and [5] do not broadcast"
// CHECK-NEXT: "es.matmul"
// CHECK-NEXT: "es.expand"(%{{.*}}) {shape = [5]}
// CHECK-NEXT: "es.add"
!t = tensor<*x!es.unknown>
!x = tensor<?x?xf32, ["n", "k"]>
func.func @open_sizes(%x: !x, %w: tensor<3xf32>, %b: tensor<5xf32>) -> !t {
  %0 = "es.matmul"(%x, %w) : (!x, tensor<3xf32>) -> !t
  %1 = "es.add"(%0, %b) : (!t, tensor<5xf32>) -> !t
  return %1 : !t
}

// -----

func.func @too_early(%k: tensor<i64>) -> tensor<i64> {
  // expected-error @below {{the size 'n' has no value here}}
  %0 = "es.size"() {size = "n"} : () -> tensor<i64>
  "es.measure"(%k) {size = "n"} : (tensor<i64>) -> ()
  return %0 : tensor<i64>
}
