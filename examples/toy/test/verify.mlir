// RUN: milliner-opt %s --load-pass-plugin=%S/../toy.py --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: "toy.scale"(%arg0) {by = 2.000000e+00 : f64} : (tensor<2x3xf32>) -> tensor<2x3xf32>
func.func @prints(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "toy.scale"(%x) {by = 2.0} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// -----

func.func @misfit(%x: tensor<2x3xf32>) {
  // expected-error @below {{cannot multiply tensor<2x3xf32> by tensor<2x3xf32>}}
  %0 = "toy.product"(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @no_matrix(%x: f32) {
  // expected-error @below {{'x' must be a matrix of f32, not f32}}
  %0 = "toy.running"(%x) : (f32) -> f32
  return
}

// -----

func.func @no_factor(%x: tensor<2x3xf32>) {
  // expected-error @below {{attribute "by" is expected but not provided}}
  %0 = "toy.scale"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}
