// RUN: milliner-opt %s --es-recognise-gelu | FileCheck %s

// CHECK-LABEL: @erf(
// CHECK-NEXT: %0 = "es.gelu"(%arg0) {approximate = false}
// CHECK-NEXT: return %0
func.func @erf(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %7 : tensor<3xf32>
}

// CHECK-LABEL: @tanh(
// CHECK-NEXT: %0 = "es.gelu"(%arg0) {approximate = true}
// CHECK-NEXT: return %0
func.func @tanh(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.mul"(%0, %arg0) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %2 = "es.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %3 = "es.pow"(%arg0, %2) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %4 = "es.constant"() {value = dense<4.471500e-02> : tensor<f32>} : () -> tensor<f32>
  %5 = "es.mul"(%4, %3) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.add"(%arg0, %5) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %7 = "es.constant"() {value = dense<0.797884583> : tensor<f32>} : () -> tensor<f32>
  %8 = "es.mul"(%7, %6) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %9 = "es.tanh"(%8) : (tensor<3xf32>) -> tensor<3xf32>
  %10 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %11 = "es.add"(%10, %9) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %12 = "es.mul"(%1, %11) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %12 : tensor<3xf32>
}

// CHECK-LABEL: @constant_is_only_close(
// CHECK-NOT: es.gelu
// CHECK: return
func.func @constant_is_only_close(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<1.4142> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %7 : tensor<3xf32>
}

// CHECK-LABEL: @gate_of_another_value(
// CHECK-NOT: es.gelu
// CHECK: return
func.func @gate_of_another_value(%arg0: tensor<3xf32>, %arg1: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%arg1, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %7 : tensor<3xf32>
}

// CHECK-LABEL: @divides_the_constant(
// CHECK-NOT: es.gelu
// CHECK: return
func.func @divides_the_constant(%arg0: tensor<3xf32>) -> tensor<3xf32> {
  %0 = "es.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%0, %arg0) : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %7 : tensor<3xf32>
}

// CHECK-LABEL: @constant_adds_an_axis(
// CHECK-NOT: es.gelu
// CHECK: return
func.func @constant_adds_an_axis(%arg0: tensor<3xf32>) -> tensor<1x3xf32> {
  %0 = "es.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<1x1xf32>) -> tensor<1x3xf32>
  return %7 : tensor<1x3xf32>
}

// CHECK-LABEL: @gate_is_used(
// CHECK-NOT: es.gelu
// CHECK: return
func.func @gate_is_used(%arg0: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = "es.constant"() {value = dense<1.41421354> : tensor<f32>} : () -> tensor<f32>
  %1 = "es.div"(%arg0, %0) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %2 = "es.erf"(%1) : (tensor<3xf32>) -> tensor<3xf32>
  %3 = "es.constant"() {value = dense<1.0> : tensor<f32>} : () -> tensor<f32>
  %4 = "es.add"(%2, %3) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  %5 = "es.mul"(%arg0, %4) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %6 = "es.constant"() {value = dense<5.000000e-01> : tensor<f32>} : () -> tensor<f32>
  %7 = "es.mul"(%5, %6) : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %7, %2 : tensor<3xf32>, tensor<3xf32>
}
