// RUN: milliner-opt %s --split-input-file --llvm-round-bfloat16 | FileCheck %s

// CHECK-LABEL: @on_x86(
// CHECK: arith.bitcast %arg0 : vector<8xf32> to vector<8xi32>
// CHECK: arith.bitcast {{.*}} : vector<8xi16> to vector<8xbf16>
// CHECK: arith.mulf {{.*}} : vector<8xf32>
// CHECK: arith.bitcast {{.*}} : vector<8xi16> to vector<8xbf16>
// CHECK: arith.truncf %arg1 : f64 to bf16
// CHECK-NEXT: arith.addf %arg1, %arg1 : f64
func.func @on_x86(%a: vector<8xf32>, %b: f64) -> (vector<8xbf16>, bf16, f64) {
  %0 = arith.truncf %a : vector<8xf32> to vector<8xbf16>
  %1 = arith.mulf %0, %0 : vector<8xbf16>
  %2 = arith.truncf %b : f64 to bf16
  %3 = arith.addf %b, %b : f64
  return %1, %2, %3 : vector<8xbf16>, bf16, f64
}

// CHECK-LABEL: @one_lane_over(
// CHECK-COUNT-2: vector.load {{.*}} vector<8xbf16>
// CHECK-NEXT: vector.shuffle {{.*}} [0, 1, 2, 3, 4, 5, 6, 7, 15]
// CHECK-NEXT: vector.load {{.*}} vector<10xbf16>
func.func @one_lane_over(%a: memref<20xbf16>, %i: index) -> (vector<9xbf16>, vector<10xbf16>) {
  %0 = vector.load %a[%i] : memref<20xbf16>, vector<9xbf16>
  %1 = vector.load %a[%i] : memref<20xbf16>, vector<10xbf16>
  return %0, %1 : vector<9xbf16>, vector<10xbf16>
}

// -----

// CHECK-LABEL: @elsewhere(
// CHECK-NEXT: arith.truncf
module attributes {milliner.machine = {architecture = "aarch64"}} {
  func.func @elsewhere(%a: f32) -> bf16 {
    %0 = arith.truncf %a : f32 to bf16
    return %0 : bf16
  }
}
