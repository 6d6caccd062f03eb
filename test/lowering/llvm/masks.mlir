// RUN: milliner-opt %s --llvm-clamp-masks --llvm-clamp-masks | FileCheck %s

// CHECK: %[[POSITIVE:.*]] = arith.maxsi %arg0, %c0
// CHECK: %[[BOUND:.*]] = arith.minsi %[[POSITIVE]], %c8
// CHECK-NEXT: vector.create_mask %[[BOUND]]
func.func @f(%n: index) -> vector<8xi1> {
  %mask = vector.create_mask %n : vector<8xi1>
  return %mask : vector<8xi1>
}
