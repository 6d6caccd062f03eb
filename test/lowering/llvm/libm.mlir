// RUN: milliner-opt %s --llvm-call-libm | FileCheck %s

// CHECK-LABEL: func.func @f(
// CHECK-COUNT-3: call @erf(%{{.*}}) : (f64) -> f64
// CHECK-NEXT: vector.from_elements
// CHECK-NEXT: arith.extf
// CHECK-NEXT: call @log1pf
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: math.exp2
func.func @f(%v: vector<3xf64>, %h: f16) -> (vector<3xf64>, f16) {
  %0 = math.erf %v : vector<3xf64>
  %1 = math.log1p %h : f16
  %2 = math.exp2 %1 : f16
  return %0, %2 : vector<3xf64>, f16
}
