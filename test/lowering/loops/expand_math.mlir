// RUN: milliner-opt %s --nest-expand-math | FileCheck %s

// CHECK-LABEL: @single_and_half(
// CHECK-NOT: math.
// CHECK: return
func.func @single_and_half(%x: vector<8xf32>, %h: f16) -> (vector<8xf32>, f16) {
  %0 = math.exp %x : vector<8xf32>
  %1 = math.erf %0 : vector<8xf32>
  %2 = math.tanh %h : f16
  return %1, %2 : vector<8xf32>, f16
}

// CHECK-LABEL: @double(
// CHECK-NEXT: math.exp
func.func @double(%x: f64) -> f64 {
  %0 = math.exp %x : f64
  return %0 : f64
}
