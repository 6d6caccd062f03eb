// RUN: milliner-opt %s --es-simplify | FileCheck %s

// CHECK-LABEL: @same_type(
// CHECK-NEXT: return %arg0
func.func @same_type(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.reshape"(%arg0) {shape = [2, 3]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "es.expand"(%0) {shape = [2, 3]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.cast"(%1) {to = "float32"} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.mul"(%2, %3) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}

// CHECK-LABEL: @other_type(
// CHECK-NEXT: "es.reshape"
// CHECK-NEXT: "es.cast"
func.func @other_type(%arg0: tensor<2x3xf32>) -> tensor<3x2xi32> {
  %0 = "es.reshape"(%arg0) {shape = [3, 2]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = "es.cast"(%0) {to = "int32"} : (tensor<3x2xf32>) -> tensor<3x2xi32>
  return %1 : tensor<3x2xi32>
}

// CHECK-LABEL: @transposes_that_cancel(
// CHECK-NEXT: return %arg0
func.func @transposes_that_cancel(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.transpose"(%arg0) {perm = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = "es.transpose"(%0) {perm = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @two_transposes(
// CHECK-NEXT: %0 = "es.transpose"(%arg0) {perm = [1, 2, 0]}
// CHECK-NEXT: return %0
func.func @two_transposes(%arg0: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = "es.transpose"(%arg0) {perm = [1, 0, 2]} : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = "es.transpose"(%0) {perm = [0, 2, 1]} : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @square_transpose(
// CHECK-NEXT: "es.transpose"
func.func @square_transpose(%arg0: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "es.transpose"(%arg0) {perm = [1, 0]} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: @two_reshapes(
// CHECK-NEXT: %0 = "es.reshape"(%arg0) {shape = [3, 2]}
// CHECK-NEXT: return %0
func.func @two_reshapes(%arg0: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = "es.reshape"(%arg0) {shape = [6]} : (tensor<2x3xf32>) -> tensor<6xf32>
  %1 = "es.reshape"(%0) {shape = [3, 2]} : (tensor<6xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @two_expansions(
// CHECK-NEXT: %0 = "es.expand"(%arg0) {shape = [2, 3]}
// CHECK-NEXT: return %0
func.func @two_expansions(%arg0: tensor<1xf32>) -> tensor<2x3xf32> {
  %0 = "es.expand"(%arg0) {shape = [3]} : (tensor<1xf32>) -> tensor<3xf32>
  %1 = "es.expand"(%0) {shape = [2, 3]} : (tensor<3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @mixed_views(
// CHECK-NEXT: "es.reshape"
// CHECK-NEXT: "es.transpose"
// CHECK-NEXT: "es.reshape"
// CHECK-NEXT: "es.slice"
func.func @mixed_views(%arg0: tensor<2x3xf32>) -> tensor<5xf32> {
  %0 = "es.reshape"(%arg0) {shape = [3, 2]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %1 = "es.transpose"(%0) {perm = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %2 = "es.reshape"(%1) {shape = [6]} : (tensor<2x3xf32>) -> tensor<6xf32>
  %3 = "es.slice"(%2) {sizes = [5], starts = [1], steps = [1]} : (tensor<6xf32>) -> tensor<5xf32>
  return %3 : tensor<5xf32>
}

// CHECK-LABEL: @two_slices(
// CHECK-NEXT: %0 = "es.slice"(%arg0) {sizes = [2], starts = [7], steps = [-4]}
// CHECK-NEXT: return %0
func.func @two_slices(%arg0: tensor<10xf32>) -> tensor<2xf32> {
  %0 = "es.slice"(%arg0) {sizes = [5], starts = [1], steps = [2]} : (tensor<10xf32>) -> tensor<5xf32>
  %1 = "es.slice"(%0) {sizes = [2], starts = [3], steps = [-2]} : (tensor<5xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @reversed_twice(
// CHECK-NEXT: return %arg0
func.func @reversed_twice(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.slice"(%arg0) {sizes = [2, 3], starts = [1, 0], steps = [-1, 1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %1 = "es.slice"(%0) {sizes = [2, 3], starts = [1, 0], steps = [-1, 1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @reversed_once(
// CHECK-NEXT: "es.slice"
func.func @reversed_once(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.slice"(%arg0) {sizes = [2, 3], starts = [1, 0], steps = [-1, 1]} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @no_axes(
// CHECK-NEXT: return %arg0
func.func @no_axes(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.reduce_sum"(%arg0) {axes = [], keepdims = false} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @one_axis(
// CHECK-NEXT: "es.reduce_sum"
func.func @one_axis(%arg0: tensor<2x3xf32>) -> tensor<3xf32> {
  %0 = "es.reduce_sum"(%arg0) {axes = [0], keepdims = false} : (tensor<2x3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @empty_part(
// CHECK-NEXT: return %arg0
func.func @empty_part(%arg0: tensor<2x3xf32>, %arg1: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %0 = builtin.unrealized_conversion_cast %arg1, %arg0 : tensor<0x3xf32>, tensor<2x3xf32> to tuple<tensor<0x3xf32>, tensor<2x3xf32>>
  %1 = "es.concat"(%0) {axis = 0} : (tuple<tensor<0x3xf32>, tensor<2x3xf32>>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @two_parts(
// CHECK: "es.concat"
func.func @two_parts(%arg0: tensor<2x3xf32>) -> tensor<4x3xf32> {
  %0 = builtin.unrealized_conversion_cast %arg0, %arg0 : tensor<2x3xf32>, tensor<2x3xf32> to tuple<tensor<2x3xf32>, tensor<2x3xf32>>
  %1 = "es.concat"(%0) {axis = 0} : (tuple<tensor<2x3xf32>, tensor<2x3xf32>>) -> tensor<4x3xf32>
  return %1 : tensor<4x3xf32>
}

// CHECK-LABEL: @gather_one(
// CHECK-NEXT: %0 = "es.slice"(%arg0) {sizes = [2, 1], starts = [0, 2]
// CHECK-NEXT: "es.reshape"(%0)
func.func @gather_one(%arg0: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "es.constant"() {value = dense<-1> : tensor<i64>} : () -> tensor<i64>
  %1 = "es.gather"(%arg0, %0) {axis = 1} : (tensor<2x3xf32>, tensor<i64>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @gather_out_of_range(
// CHECK: "es.gather"
func.func @gather_out_of_range(%arg0: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "es.constant"() {value = dense<3> : tensor<i64>} : () -> tensor<i64>
  %1 = "es.gather"(%arg0, %0) {axis = 1} : (tensor<2x3xf32>, tensor<i64>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @cast_up_and_back(
// CHECK-NEXT: return %arg0
func.func @cast_up_and_back(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.cast"(%arg0) {to = "float64"} : (tensor<2x3xf32>) -> tensor<2x3xf64>
  %1 = "es.cast"(%0) {to = "float32"} : (tensor<2x3xf64>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @cast_down_and_back(
// CHECK-NEXT: "es.cast"
// CHECK-NEXT: "es.cast"
func.func @cast_down_and_back(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.cast"(%arg0) {to = "float16"} : (tensor<2x3xf32>) -> tensor<2x3xf16>
  %1 = "es.cast"(%0) {to = "float32"} : (tensor<2x3xf16>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @neutral_operands(
// CHECK-NEXT: return %arg0
func.func @neutral_operands(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.mul"(%0, %arg0) : (tensor<f32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.div"(%1, %2) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %4 = "es.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %5 = "es.sub"(%3, %4) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %6 = "es.constant"() {value = dense<-0.0> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.add"(%5, %6) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %8 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %9 = "es.pow"(%7, %8) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %9 : tensor<2x3xf32>
}

// -0 + 0 is 0.
// CHECK-LABEL: @plus_zero(
// CHECK: "es.add"
func.func @plus_zero(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.constant"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.add"(%arg0, %0) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @one_over_x(
// CHECK: "es.div"
func.func @one_over_x(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%0, %arg0) : (tensor<f32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @one_that_adds_an_axis(
// CHECK: "es.mul"
func.func @one_that_adds_an_axis(%arg0: tensor<3xf32>) -> tensor<1x3xf32> {
  %0 = "es.constant"() {value = dense<1.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %1 = "es.mul"(%arg0, %0) : (tensor<3xf32>, tensor<1x1xf32>) -> tensor<1x3xf32>
  return %1 : tensor<1x3xf32>
}

// CHECK-LABEL: @square(
// CHECK-NEXT: %0 = "es.mul"(%arg0, %arg0)
// CHECK-NEXT: return %0
func.func @square(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.pow"(%arg0, %0) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @square_root(
// CHECK: "es.sqrt"
// CHECK-NOT: es.pow
// CHECK: return
func.func @square_root(%arg0: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.pow"(%arg0, %0) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @other_powers(
// CHECK: "es.pow"
// CHECK: "es.pow"
// CHECK: "es.pow"
func.func @other_powers(%arg0: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) {
  %0 = "es.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.pow"(%arg0, %0) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %2 = "es.constant"() {value = dense<2.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%2, %arg0) : (tensor<f32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = "es.constant"() {value = dense<0.500000119> : tensor<f32>} : () -> tensor<f32>
  %5 = "es.pow"(%arg0, %4) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  return %1, %3, %5 : tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>
}
