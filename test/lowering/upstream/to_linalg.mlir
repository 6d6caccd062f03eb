// RUN: milliner-opt %s --upstream-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-NOT: @helper
// CHECK-LABEL: @inlines_and_generalises
// CHECK-SAME: milliner.upstream = "tensors"
// CHECK: linalg.generic
// CHECK: math.tanh
func.func private @helper(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tosa.tanh %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
func.func @inlines_and_generalises(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @helper(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// What Milliner has lowered is not taken up again.
// CHECK-LABEL: @later_stage
// CHECK-NOT: milliner.upstream
// CHECK: arith.constant
module attributes {milliner.version = 1} {
  func.func @later_stage(%a: memref<f32>) {
    %0 = arith.constant 1.0 : f32
    memref.store %0, %a[] : memref<f32>
    return
  }
}

// -----

// expected-error @below {{'forever' calls itself}}
func.func @forever(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = call @forever(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  // expected-error @below {{'tosa.tanh': the rank of a tensor<*xf32> is not known}}
  %0 = tosa.tanh %x : (tensor<*xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
