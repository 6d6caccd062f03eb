// RUN: milliner-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @below {{the shapes [2] and [3] do not broadcast}}
  %0 = "es.add"(%a, %b) : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @below {{float32 and int32 differ}}
  %0 = "es.mul"(%a, %b) : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @below {{takes floats, not int32}}
  %0 = "es.exp"(%x) : (tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @below {{must be a tensor of fixed shape}}
  %0 = "es.neg"(%x) : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @below {{gives (tensor<2xi1>), not (tensor<2xf32>)}}
  %0 = "es.less"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @below {{not a permutation}}
  %0 = "es.transpose"(%x) {perm = [0, 0]} : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{cannot reshape [4] to [3]}}
  %0 = "es.reshape"(%x) {shape = [3]} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{3 elements from 1 by -1 leave an axis of 4}}
  %0 = "es.slice"(%x) {starts = [1], sizes = [3], steps = [-1]} : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{the axes [0, -1] repeat}}
  %0 = "es.reduce_sum"(%x) {axes = [0, -1]} : (tensor<4xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{axis 1 is out of range}}
  %0 = "es.softmax"(%x) {axis = 1} : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{'indices' must be a tensor of int32 or int64}}
  %0 = "es.gather"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{cannot multiply matrices}}
  %0 = "es.matmul"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @below {{the shape [2, 3] does not broadcast to [2, 2]}}
  %0 = "es.attention"(%x, %x, %x, %x) {operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>, scale = 1.0} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{'value' must be a tensor<f32>}}
  %0 = "es.constant"() {value = dense<1> : tensor<i32>} : () -> tensor<f32>
  return
}
