// RUN: milliner-opt %s --split-input-file --llvm-expand-extrema | FileCheck %s

// CHECK-LABEL: @on_arm(
// CHECK-NOT: arith.maximumf
// CHECK: arith.cmpf ogt, %arg0, %arg1
// CHECK: arith.minimumf %arg2, %arg2 : f32
module attributes {milliner.machine = {architecture = "arm"}} {
  func.func @on_arm(%a: f64, %b: f64, %c: f32) -> (f64, f32) {
    %0 = arith.maximumf %a, %b : f64
    %1 = arith.minimumf %c, %c : f32
    return %0, %1 : f64, f32
  }
}

// -----

// CHECK-LABEL: @elsewhere(
// CHECK-NEXT: arith.maximumf
func.func @elsewhere(%a: f64, %b: f64) -> f64 {
  %0 = arith.maximumf %a, %b : f64
  return %0 : f64
}

// -----

// CHECK-LABEL: @vectors(
// CHECK: arith.cmpf olt, %arg0, %arg1
// CHECK: arith.cmpf olt, %arg1, %arg0
// CHECK: arith.ori
func.func @vectors(%a: vector<4xf32>, %b: vector<4xf32>) -> vector<4xf32> {
  %0 = arith.minimumf %a, %b : vector<4xf32>
  return %0 : vector<4xf32>
}
