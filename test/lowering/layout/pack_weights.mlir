// RUN: milliner-opt %s --es-pack-weights | FileCheck %s

// With vectors of two, a panel has four columns. The second is filled up with zeros.
// CHECK-LABEL: @constant(
// CHECK: dense<{{..}}[1, 2, 3, 4], [6, 7, 8, 9]], {{.}}[5, 0, 0, 0], [10, 0, 0, 0]]]>
// CHECK-NEXT: "es.transpose"
// CHECK-NEXT: "es.reshape"
// CHECK-NEXT: %[[B:.*]] = "es.slice"
// CHECK-NEXT: "es.matmul"(%arg0, %[[B]])
func.func @constant(%a: tensor<3x2xi64>) -> tensor<3x5xi64> {
  %b = "es.constant"() {value = dense<[[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]> : tensor<2x5xi64>} : () -> tensor<2x5xi64>
  %y = "es.matmul"(%a, %b) : (tensor<3x2xi64>, tensor<2x5xi64>) -> tensor<3x5xi64>
  return %y : tensor<3x5xi64>
}

// CHECK-LABEL: @not_constant(
// CHECK-NEXT: "es.matmul"(%arg0, %arg1)
func.func @not_constant(%a: tensor<3x2xi64>, %b: tensor<2x5xi64>) -> tensor<3x5xi64> {
  %y = "es.matmul"(%a, %b) : (tensor<3x2xi64>, tensor<2x5xi64>) -> tensor<3x5xi64>
  return %y : tensor<3x5xi64>
}
